//go:build linux

package port

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/internal/guestwire"
)

// OverVsock tells PID 1 whether the channels are vsock ports.
func OverVsock() bool { return slices.Contains(os.Environ(), guestwire.OverVsock) }

// listen is for PID 1: the sensor refuses a vsock socket to the agent, as to the workload.
func listen(channel guestwire.Channel) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("make a vsock socket: %w", err)
	}
	const backlog = 8
	err = errors.Join(unix.Bind(fd, &unix.SockaddrVM{CID: unix.VMADDR_CID_ANY, Port: channel.VsockPort()}), unix.Listen(fd, backlog))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("listen on vsock port %d: %w", channel.VsockPort(), err), unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "vsock"), nil
}

func isSocket(raw syscall.RawConn) bool {
	var file unix.Stat_t
	_ = raw.Control(func(fd uintptr) { _ = unix.Fstat(int(fd), &file) }) // a bad descriptor fails again in use
	return file.Mode&unix.S_IFMT == unix.S_IFSOCK
}

// serveVsock outlasts a snapshot, which resets connections and spares listeners.
func serveVsock(listener syscall.RawConn, handle func(io.ReadWriteCloser) error) error {
	for {
		conn, peer, err := accept(listener)
		if err != nil {
			return fmt.Errorf("accept on vsock: %w", err)
		}
		if from, ok := peer.(*unix.SockaddrVM); ok && from.CID == unix.VMADDR_CID_HOST {
			if _, err := conn.Write([]byte{guestwire.Accepted}); err == nil {
				_ = handle(conn) // the host learns of a failure by the close
			}
		}
		conn.Close()
	}
}

func accept(listener syscall.RawConn) (conn *os.File, peer unix.Sockaddr, err error) {
	var fd int
	waited := listener.Read(func(listening uintptr) bool {
		for {
			fd, peer, err = unix.Accept4(int(listening), unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
			if !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ECONNABORTED) {
				return !errors.Is(err, unix.EAGAIN)
			}
		}
	})
	if err := cmp.Or(waited, err); err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(fd), "vsock"), peer, nil
}
