//go:build linux

package firecracker

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"syscall"
	"time"

	"github.com/glassbox/glassbox/internal/guestwire"
)

// connectChannels waits for as long as the VMM lives.
func (m *vm) connectChannels() error {
	for _, channel := range guestwire.Channels {
		conn, err := connect(m.Process, channel)
		if err != nil {
			return err
		}
		m.channels[channel] = conn
	}
	return nil
}

// connect tries until the guest accepts. One that is booting refuses. One that
// was just restored drops every connection when it sees its vsock device reset,
// perhaps a new one too, and says nothing of that.
func connect(vmm listener, channel guestwire.Channel) (net.Conn, error) {
	patience := 500 * time.Millisecond
	for wait := time.Millisecond; ; wait = min(2*wait, 100*time.Millisecond) {
		conn, err := vmm.Dial(vsockSocket)
		if err != nil {
			return nil, err
		}
		if err = handshake(conn, channel, patience); err == nil {
			return conn, nil
		}
		conn.Close()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			patience *= 2
		} else if !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.EPIPE) {
			return nil, err
		}
		if err := sleep(vmm, wait); err != nil {
			return nil, err
		}
	}
}

// accepted is Firecracker's line, then the guest's byte.
var accepted = regexp.MustCompile(fmt.Sprintf(`^OK \d+\n%c$`, guestwire.Accepted))

// handshake reads no further than its own last byte.
func handshake(conn net.Conn, channel guestwire.Channel, patience time.Duration) error {
	if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(conn, "CONNECT %d\n", channel.VsockPort()); err != nil {
		return err
	}
	answer := make([]byte, len("OK 4294967295\n")+1)
	for i := range answer {
		if _, err := io.ReadFull(conn, answer[i:i+1]); err != nil {
			return err
		}
		if i > 0 && answer[i-1] == '\n' {
			answer = answer[:i+1]
			break
		}
	}
	if !accepted.Match(answer) {
		return fmt.Errorf("vsock port %d answered %q", channel.VsockPort(), answer)
	}
	return conn.SetDeadline(time.Time{})
}
