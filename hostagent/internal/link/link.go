// Package link is the far end of a guest's network card. It turns frames into
// connections and datagrams, for any address, and sends nothing anywhere
// itself: it has no way to.
package link

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/glassbox/glassbox/internal/guestwire"
)

const (
	lengthBytes = 4
	// maxFrame is the most that QEMU passes on.
	maxFrame = 65536 + 4096
)

// ErrGarbage is a frame that no network card could have sent.
var ErrGarbage = errors.New("garbage on the network link")

// Handlers say what becomes of a guest's traffic.
type Handlers struct {
	// Connection runs on a goroutine of its own, and must return once the link is down.
	Connection func(*Attempt)
	// Datagram gets all that is not TCP. It holds up the link while it runs.
	Datagram func(*Datagram)
}

type link struct {
	handlers Handlers
	// tcp is made at the first segment: most sessions never send one.
	tcp *tcpStack

	sending sync.Mutex
	frames  net.Conn
}

// Serve runs until frames ends, closes it, and waits for the handlers. down is
// called before that wait.
func Serve(frames net.Conn, handlers Handlers, down func()) error {
	l := &link{handlers: handlers, frames: frames}
	err := l.receive()
	frames.Close()
	down()
	if l.tcp != nil {
		l.tcp.close()
	}
	return err
}

func (l *link) receive() error {
	in := bufio.NewReader(l.frames)
	var frame []byte
	for {
		var length [lengthBytes]byte
		if _, err := io.ReadFull(in, length[:]); err != nil {
			return err
		}
		size := binary.BigEndian.Uint32(length[:])
		if size > maxFrame {
			return fmt.Errorf("%w: a frame of %d bytes", ErrGarbage, size)
		}
		frame = append(frame[:0], make([]byte, size)...)
		if _, err := io.ReadFull(in, frame); err != nil {
			return err
		}
		if err := l.dispatch(frame); err != nil {
			return err
		}
	}
}

func (l *link) dispatch(frame []byte) (err error) {
	if len(frame) < header.EthernetMinimumSize {
		return nil
	}
	kind, raw := header.Ethernet(frame).Type(), frame[header.EthernetMinimumSize:]
	p, ok := parse(kind, raw)
	switch {
	case !ok:
	case p.protocol != header.TCPProtocolNumber:
		if datagram := p.datagram(l); datagram != nil {
			l.handlers.Datagram(datagram)
		}
	default:
		if l.tcp == nil {
			if l.tcp, err = newTCPStack(l); err != nil {
				return err
			}
		}
		l.tcp.inject(kind, raw)
	}
	return nil
}

var guestMAC, _ = net.ParseMAC(guestwire.GuestMAC)

// send writes one IP packet, given in parts. A failure also ends receive.
func (l *link) send(parts ...[]byte) {
	size, kind := header.EthernetMinimumSize, header.IPv4ProtocolNumber
	for _, part := range parts {
		size += len(part)
	}
	if header.IPVersion(parts[0]) == header.IPv6Version {
		kind = header.IPv6ProtocolNumber
	}
	head := binary.BigEndian.AppendUint32(make([]byte, 0, lengthBytes+header.EthernetMinimumSize), uint32(size))
	head = append(append(head, guestMAC...), 2, 0, 0, 0, 0, 1)
	head = binary.BigEndian.AppendUint16(head, uint16(kind))
	whole := append(net.Buffers{head}, parts...)
	l.sending.Lock()
	defer l.sending.Unlock()
	_, _ = whole.WriteTo(l.frames)
}
