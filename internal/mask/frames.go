package mask

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
)

// Framing reads a frame's head. It returns that, the size of the payload that
// follows, and whether the frame ends a message.
type Framing func(in *bufio.Reader, set *Set) (head []byte, size uint64, last bool, err error)

// GRPC frames each message with a flag for compression, and its length.
func GRPC(in *bufio.Reader, _ *Set) (head []byte, size uint64, last bool, err error) {
	if head, err = readMore(in, nil, 5); err != nil {
		return nil, 0, false, err
	}
	if head[0]&1 != 0 {
		return nil, 0, false, errors.New("a compressed message cannot be masked")
	}
	return head, uint64(binary.BigEndian.Uint32(head[1:])), true, nil
}

// WebSocket frames what a server sends, as in RFC 6455.
func WebSocket(in *bufio.Reader, set *Set) (head []byte, size uint64, last bool, err error) {
	const final, extended, control, scrambled = 0x80, 0x70, 0x08, 0x80
	if head, err = readMore(in, nil, 2); err != nil {
		return nil, 0, false, err
	}
	switch size = uint64(head[1] &^ scrambled); {
	case head[0]&extended != 0 || head[1]&scrambled != 0:
		return nil, 0, false, errors.New("a compressed or scrambled frame cannot be masked")
	case head[0]&control != 0:
		// It is short, and may come in the middle of a message.
		head, err = readMore(in, head, int(size))
		payload, _ := set.Bytes(head[2:])
		return append(head[:2:2], payload...), 0, false, err
	case size == 126:
		head, err = readMore(in, head, 2)
		size = uint64(binary.BigEndian.Uint16(head[2:]))
	case size == 127:
		head, err = readMore(in, head, 8)
		size = binary.BigEndian.Uint64(head[2:])
	}
	return head, size, head[0]&final != 0, err
}

func readMore(in io.Reader, head []byte, more int) ([]byte, error) {
	head = append(head, make([]byte, more)...)
	_, err := io.ReadFull(in, head[len(head)-more:])
	return head, err
}

// FrameReader masks each message of a framed stream as a whole, and holds
// nothing back between messages. Its set must keep the text's length.
type FrameReader struct {
	in      *bufio.Reader
	framing Framing
	masker  Writer
	out     bytes.Buffer

	// heads wait for the payload before them, of which passed bytes are out.
	heads        []placedHead
	read, passed uint64
	// left is what is still to be read of the frame.
	left uint64
	last bool
}

type placedHead struct {
	at   uint64
	head []byte
}

// NewFrameReader asks for set at each read, so that may grow.
func NewFrameReader(from io.Reader, framing Framing, set func() *Set) *FrameReader {
	r := &FrameReader{in: bufio.NewReader(from), framing: framing}
	r.masker = Writer{To: (*interleaver)(r), Set: set, Hold: HoldAll}
	return r
}

func (r *FrameReader) Read(into []byte) (int, error) {
	for r.out.Len() == 0 && len(into) > 0 {
		if err := r.advance(into); err != nil {
			return 0, err
		}
	}
	return r.out.Read(into)
}

func (r *FrameReader) advance(scratch []byte) error {
	const mostWaiting = 1 << 16
	if r.left == 0 {
		head, size, last, err := r.framing(r.in, r.masker.Set())
		if err != nil {
			return err
		}
		if r.heads, r.left, r.last = append(r.heads, placedHead{r.read, head}), size, last; len(r.heads) > mostWaiting {
			return errors.New("a message has too many empty frames")
		}
	} else {
		n, err := r.in.Read(scratch[:min(uint64(len(scratch)), r.left)])
		if err != nil {
			return errors.Join(io.ErrUnexpectedEOF, err)
		}
		r.read, r.left = r.read+uint64(n), r.left-uint64(n)
		_, _ = r.masker.Write(scratch[:n]) // a buffer takes all
	}
	if r.left == 0 && r.last {
		_ = r.masker.Flush()
	}
	_, err := (*interleaver)(r).Write(nil)
	return err
}

// interleaver puts each head back before its payload.
type interleaver FrameReader

func (r *interleaver) Write(payload []byte) (int, error) {
	size := len(payload)
	for len(r.heads) > 0 && r.heads[0].at <= r.passed+uint64(len(payload)) {
		next := r.heads[0]
		before := next.at - r.passed
		r.out.Write(payload[:before])
		r.out.Write(next.head)
		payload, r.passed, r.heads = payload[before:], next.at, r.heads[1:]
	}
	r.out.Write(payload)
	r.passed += uint64(len(payload))
	return size, nil
}
