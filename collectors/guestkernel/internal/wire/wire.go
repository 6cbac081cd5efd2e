// Package wire is the protocol between the sensor and the host. It runs over any
// byte stream, and reads nothing past a stated size.
//
// A frame is a little-endian header (type uint32, payload length uint32, value
// uint64) and a payload. The host sends Hello and the guest answers Welcome;
// then the guest sends Records, and the host Ack and Flush. A later Hello
// replaces the settings, and has no answer.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/glassbox/glassbox/collectors/guestkernel/internal/bpf"
)

// Version covers the frames and the records in them. Both ends must agree.
const Version = 2

// Type says what a frame's value and payload mean.
type Type uint32

const (
	// Hello has the version as its value, and Settings.
	Hello Type = 0x47425301 + iota
	// Welcome has the version as its value. Its payload is the position at which
	// records resume (uint64), then the names of the hooks, one a line.
	Welcome
	// Records holds whole records as they lie in the kernel's ring. Its value is
	// the position of the first: the bytes ever put in the ring before it.
	Records
	// Ack says that all before the position in its value is on the host's disk.
	Ack
	// Flush asks for a heartbeat that repeats its value.
	Flush
)

const (
	// HeaderBytes is the size of a frame without its payload.
	HeaderBytes = 16
	// Window is how much the guest sends without an Ack. Only a single larger
	// record may exceed it.
	Window = 256 << 10
	// MaxRecords is the largest payload of Records.
	MaxRecords = bpf.RefuseBytes
	// MaxOther is the largest payload of any other frame.
	MaxOther = 16 << 10
)

// ErrMalformed marks bytes that are not this protocol.
var ErrMalformed = errors.New("not the sensor's protocol")

// Frame is one message.
type Frame struct {
	Type    Type
	Value   uint64
	Payload []byte
}

// Write sends the frame; a small one in a single call.
func (f Frame) Write(w io.Writer) error {
	var room [512]byte
	head := binary.LittleEndian.AppendUint32(room[:0], uint32(f.Type))
	head = binary.LittleEndian.AppendUint32(head, uint32(len(f.Payload)))
	head = binary.LittleEndian.AppendUint64(head, f.Value)
	if len(f.Payload) <= MaxOther {
		_, err := w.Write(append(head, f.Payload...))
		return err
	}
	if _, err := w.Write(head); err != nil {
		return err
	}
	_, err := w.Write(f.Payload)
	return err
}

// Read returns the next frame, which must be of one of the expected types.
func Read(r io.Reader, expected ...Type) (Frame, error) {
	var head [HeaderBytes]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return Frame{}, err
	}
	f := Frame{Type: Type(binary.LittleEndian.Uint32(head[:])), Value: binary.LittleEndian.Uint64(head[8:])}
	if !slices.Contains(expected, f.Type) {
		return Frame{}, fmt.Errorf("%w: unexpected frame type %#x", ErrMalformed, uint32(f.Type))
	}
	size, limit := int64(binary.LittleEndian.Uint32(head[4:])), int64(MaxOther)
	if f.Type == Records {
		limit = int64(MaxRecords)
	}
	if size > limit {
		return Frame{}, fmt.Errorf("%w: a frame of %d bytes, past the limit of %d", ErrMalformed, size, limit)
	}
	f.Payload = make([]byte, size)
	_, err := io.ReadFull(r, f.Payload)
	return f, err
}

// Settings is the part of a policy that the guest's kernel applies.
type Settings struct {
	AllReads        bool
	AllowNamespaces bool
	// FilterBits are the bits to set in the filter of sensitive paths.
	FilterBits []uint16
}

const (
	allReads = 1 << iota
	allowNamespaces
)

// Encode returns the payload of Hello: flags, then the bits, each a uint16.
func (s Settings) Encode() []byte {
	var flags uint16
	if s.AllReads {
		flags |= allReads
	}
	if s.AllowNamespaces {
		flags |= allowNamespaces
	}
	payload := binary.LittleEndian.AppendUint16(nil, flags)
	for _, bit := range s.FilterBits {
		payload = binary.LittleEndian.AppendUint16(payload, bit)
	}
	return payload
}

// DecodeSettings undoes Encode.
func DecodeSettings(payload []byte) (Settings, error) {
	if len(payload) < 2 || len(payload)%2 != 0 {
		return Settings{}, fmt.Errorf("%w: settings of %d bytes", ErrMalformed, len(payload))
	}
	flags := binary.LittleEndian.Uint16(payload)
	s := Settings{AllReads: flags&allReads != 0, AllowNamespaces: flags&allowNamespaces != 0}
	for bit := range slices.Chunk(payload[2:], 2) {
		s.FilterBits = append(s.FilterBits, binary.LittleEndian.Uint16(bit))
	}
	return s, nil
}

// In the ring, each record follows a header of RingHeaderBytes that starts with
// its length (uint32), and is padded to a multiple of 8 bytes.
const (
	RingHeaderBytes = 8
	// RingBusy is set in the length of a record that is still being written.
	RingBusy = 1 << 31
	// RingDiscarded is set in the length of a record that was abandoned.
	RingDiscarded = 1 << 30
)

// RingBytes is the room that a record with this length word takes in the ring.
func RingBytes(length uint32) int {
	return RingHeaderBytes + int(length&^(RingBusy|RingDiscarded)+7)&^7
}
