//go:build linux

package agent

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	guestv1 "github.com/glassbox/glassbox/proto/glassbox/guest/v1"
)

// openTerminal keeps the master non-blocking, so that deadlines work on it.
func openTerminal(owner account, size *guestv1.WindowSize) (*stdio, error) {
	master, err := os.OpenFile("/dev/pts/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	var slave *os.File
	err = control(master, func(fd int) error {
		if err := unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0); err != nil {
			return err
		}
		peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
		if errno != 0 {
			return errno
		}
		slave = os.NewFile(peer, "terminal")
		return errors.Join(slave.Chown(int(owner.credential.Uid), -1), resize(master, size))
	})
	if err != nil {
		slave.Close()
		master.Close()
		return nil, err
	}
	return &stdio{child: []*os.File{slave, slave, slave}, input: master, outputs: []output{{master, 1}}, terminal: true}, nil
}

func resize(master *os.File, size *guestv1.WindowSize) error {
	return control(master, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(size.GetRows()), Col: uint16(size.GetColumns())})
	})
}
