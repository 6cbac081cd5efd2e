//go:build linux

// Package port is the guest's end of its channels to the host.
package port

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/internal/guestwire"
)

// Open opens a channel's vsock listener, or else its virtio-serial port, which
// the kernel adds some time after it finds the device.
func Open(channel guestwire.Channel) (*os.File, error) {
	if OverVsock() {
		return listen(channel)
	}
	pattern := fmt.Sprintf("/dev/vport*p%d", channel)
	for range 3000 {
		if found, _ := filepath.Glob(pattern); len(found) > 0 {
			return os.OpenFile(found[0], os.O_RDWR, 0)
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil, fmt.Errorf("the VM has no %s", pattern)
}

// Serve hands each connection of the host to handle, one after the other. It
// returns if handle gives up on a host that is still connected to a serial
// port, which has no way to hang up. There it calls hungUp when it is ready for the next.
func Serve(device *os.File, handle func(io.ReadWriteCloser) error, hungUp func()) error {
	raw, err := device.SyscallConn()
	if err != nil {
		return err
	}
	if isSocket(raw) {
		return serveVsock(raw, handle)
	}
	for {
		if err := raw.Read(hostConnected); err != nil {
			return err
		}
		failure := handle(connection{device})
		var connected bool
		if err := raw.Control(func(fd uintptr) { connected = hostConnected(fd) }); err != nil {
			return err
		}
		if connected {
			return fmt.Errorf("%s: %w", device.Name(), failure)
		}
		if err := device.SetDeadline(time.Time{}); err != nil {
			return err
		}
		hungUp()
	}
}

func hostConnected(fd uintptr) bool {
	fds := []unix.PollFd{{Fd: int32(fd)}}
	_, err := unix.Poll(fds, 0)
	return err == nil && fds[0].Revents&unix.POLLHUP == 0
}

// connection is the port for as long as one host is connected.
type connection struct{ *os.File }

// Close wakes whoever is reading or writing, and leaves the port open.
func (c connection) Close() error { return c.SetDeadline(time.Unix(1, 0)) }
