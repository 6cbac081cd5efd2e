//go:build linux

package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// open opens a path for the host. It stays on the session's own file system:
// through /proc, a workload's symbolic link could reach the agent's own files.
func open(path string, flags int) (*os.File, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_MAGICLINKS,
	})
	if errors.Is(err, unix.EXDEV) {
		return nil, fmt.Errorf("/proc, /sys and /dev are not on the session's disk: %w", unix.EPERM)
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

func procPath(file *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", file.Fd()) }

// makeFolder opens a folder, making it and its parents if need be.
func makeFolder(path string) (*os.Root, error) {
	folder, err := open(path, unix.O_PATH|unix.O_DIRECTORY)
	if errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path) {
		parent, err := makeFolder(filepath.Dir(path))
		if err != nil {
			return nil, err
		}
		defer parent.Close()
		if err := parent.Mkdir(filepath.Base(path), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		return parent.OpenRoot(filepath.Base(path))
	}
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return os.OpenRoot(procPath(folder))
}
