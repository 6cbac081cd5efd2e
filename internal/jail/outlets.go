//go:build linux

package jail

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// What a process with Spec.Outlets finds in its jail.
const (
	// SocketDir is the one folder that it can write to, and is in no file system of the host.
	SocketDir = "/run"
	// Tap is a tap device that it may attach to, alone in the jail's network and without an address.
	Tap = "tap0"
)

const tunDevice = "/dev/net/tun"

// outlets are the parent's ends of SocketDir and Tap.
type outlets struct{ sockets, frames *os.File }

// Frames is the far side of Tap: each read or write is one Ethernet frame. Close closes it.
func (p *Process) Frames() *os.File { return p.outlets.frames }

// Dial connects to the socket of that name in SocketDir. The process owns the
// folder, so a link there is refused: it would be followed on the host.
func (p *Process) Dial(name string) (net.Conn, error) {
	fd, err := unix.Openat(int(p.outlets.sockets.Fd()), name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "dial", Path: name, Err: err}
	}
	defer unix.Close(fd)
	var file unix.Stat_t
	if err := unix.Fstat(fd, &file); err != nil || file.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return nil, &fs.PathError{Op: "dial", Path: name, Err: unix.ENOTSOCK}
	}
	return net.Dial("unix", fmt.Sprintf("/proc/self/fd/%d", fd))
}

func (o outlets) close() {
	if o.sockets != nil {
		o.sockets.Close()
		o.frames.Close()
	}
}

// receiveOutlets takes what sendOutlets sent.
func receiveOutlets(from *os.File) (outlets, error) {
	const count, fdBytes = 2, 4
	rights := make([]byte, unix.CmsgSpace(count*fdBytes))
	_, size, _, _, err := unix.Recvmsg(int(from.Fd()), make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
	if err != nil {
		return outlets{}, err
	}
	messages, err := unix.ParseSocketControlMessage(rights[:size])
	if err != nil || len(messages) != 1 {
		return outlets{}, errJailerDied
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) != count {
		return outlets{}, errJailerDied
	}
	return outlets{os.NewFile(uintptr(fds[0]), SocketDir), os.NewFile(uintptr(fds[1]), Tap)}, nil
}

// sendOutlets runs in the jailer, within its own root and while it is still privileged.
func sendOutlets(to, frames, uid int) error {
	options := fmt.Sprintf("mode=700,size=64k,nr_inodes=16,uid=%d", uid)
	if err := unix.Mount("tmpfs", SocketDir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, options); err != nil {
		return err
	}
	sockets, err := unix.Open(SocketDir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return unix.Sendmsg(to, []byte{1}, unix.UnixRights(sockets, frames), nil, 0)
}

// makeTap runs in the jailer, within its own network. It returns a packet socket on the tap.
func makeTap(uid int) (frames int, err error) {
	// With no address of either family, the host's kernel answers no frame and sends none.
	if err := os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	tun, err := unix.Open(tunDevice, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("open %s: %w; load the tun module", tunDevice, err)
	}
	defer unix.Close(tun)
	if frames, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0); err != nil {
		return 0, fmt.Errorf("make a packet socket: %w", err)
	}
	request, _ := unix.NewIfreq(Tap) // the name fits
	set := func(fd int, command uint, value uint32) error {
		request.SetUint32(value)
		return unix.IoctlIfreq(fd, command, request)
	}
	const largestMTU = 65535 - 14
	err = errors.Join(
		set(tun, unix.TUNSETIFF, unix.IFF_TAP|unix.IFF_NO_PI|unix.IFF_VNET_HDR),
		unix.IoctlSetInt(tun, unix.TUNSETOWNER, uid), unix.IoctlSetInt(tun, unix.TUNSETPERSIST, 1),
		set(frames, unix.SIOCSIFMTU, largestMTU), set(frames, unix.SIOCSIFFLAGS, unix.IFF_UP|unix.IFF_NOARP),
		set(frames, unix.SIOCGIFINDEX, 0),
	)
	if err != nil {
		return 0, err
	}
	// A frame that finds no room is dropped. Only the real root may pass net.core.rmem_max.
	const room = 8 << 20
	if unix.SetsockoptInt(frames, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, room) != nil {
		err = unix.SetsockoptInt(frames, unix.SOL_SOCKET, unix.SO_RCVBUF, room)
	}
	const everyProtocol = unix.ETH_P_ALL << 8 // in network order
	return frames, errors.Join(err, unix.Bind(frames, &unix.SockaddrLinklayer{Protocol: everyProtocol, Ifindex: int(request.Uint32())}))
}
