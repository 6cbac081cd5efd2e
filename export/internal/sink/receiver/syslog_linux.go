package receiver

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

// unacknowledged counts the bytes that the peer's kernel has yet to acknowledge.
// It fails if the connection is over, so that they never will be.
func unacknowledged(tcp *net.TCPConn) (left int, err error) {
	raw, err := tcp.SyscallConn()
	if err != nil {
		return 0, err
	}
	var info *unix.TCPInfo
	var infoErr, queueErr error
	err = raw.Control(func(fd uintptr) {
		info, infoErr = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		left, queueErr = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
	})
	if err = errors.Join(err, infoErr, queueErr); err == nil && left > 0 && info.State == unix.BPF_TCP_CLOSE {
		err = errors.New("it hung up early; see whether it permits this client")
	}
	return left, err
}
