//go:build linux

package guest

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	guestv1 "github.com/glassbox/glassbox/proto/glassbox/guest/v1"
)

// writable has the tops of the volumes that must be frozen with the disk. Only the control channel uses it.
var writable []*os.File

// mountVolume mounts below the workload's root, from where the mount spreads to its namespace.
// The drive still has the size of its placeholder, which is larger and so does no harm.
func mountVolume(volume *guestv1.Mount) error {
	place, err := openPlace(volume.GetPath(), unix.RESOLVE_NO_XDEV)
	switch {
	case errors.Is(err, unix.ELOOP):
		return errors.New("the path leads through a symbolic link")
	case errors.Is(err, unix.EXDEV):
		return errors.New("the path lies in another mount")
	case err != nil:
		return err
	}
	defer place.Close()
	// Another session's programs get no rights here.
	flags, options := uintptr(unix.MS_NODEV|unix.MS_NOSUID|unix.MS_NOATIME), "noinit_itable,no_prefetch_block_bitmaps"
	if volume.GetReadOnly() {
		flags, options = flags|unix.MS_RDONLY, options+",noload"
	}
	device := fmt.Sprintf("/dev/vd%c", 'c'+volume.GetDrive())
	if err := unix.Mount(device, fmt.Sprint("/proc/self/fd/", place.Fd()), "ext4", flags, options); err != nil || volume.GetReadOnly() {
		return err
	}
	top, err := openPlace(volume.GetPath(), 0)
	if err == nil {
		writable = append(writable, top)
	}
	return err
}

// openPlace follows no link: the sensor would name files by where it leads, and the host by the link.
func openPlace(path string, resolve uint64) (*os.File, error) {
	root, err := os.Open(rootDir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	fd, err := unix.Openat2(int(root.Fd()), path, &unix.OpenHow{
		Flags: unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: resolve | unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}
