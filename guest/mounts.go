//go:build linux

package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/internal/guestwire"
)

const (
	lowerDir = "/lower"
	diskDir  = "/disk"
	rootDir  = "/workload"

	inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
)

type mount struct {
	source, target, kind string
	flags                uintptr
	options              string
}

func mountAll(mounts ...mount) error {
	for _, m := range mounts {
		if err := os.MkdirAll(m.target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(m.source, m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("mount %s on %s: %w", m.source, m.target, err)
		}
	}
	return nil
}

func mountKernelViews() error {
	// pivot_root refuses to leave the initramfs itself, so stand on a bind
	// mount of it: the agent can then let go of all that is PID 1's.
	if err := mountAll(mount{source: "/", target: "/self", flags: unix.MS_BIND}); err != nil {
		return err
	}
	if err := errors.Join(unix.Chdir("/self"), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot(".")); err != nil {
		return fmt.Errorf("leave the initramfs: %w", err)
	}
	return mountAll(
		mount{"proc", "/proc", "proc", inert, ""},
		mount{"sysfs", "/sys", "sysfs", inert, ""},
		mount{"devtmpfs", "/dev", "devtmpfs", unix.MS_NOSUID, ""},
		mount{"securityfs", "/sys/kernel/security", "securityfs", inert, ""},
		mount{"cgroup2", cgroupRoot, "cgroup2", inert, "nsdelegate"},
	)
}

// mountRoot lays the session's disk over the template. Ids are already
// shifted in the template's image, so neither layer needs an id mapping.
func mountRoot() error {
	err := mountAll(
		mount{"/dev/vda", lowerDir, "erofs", unix.MS_RDONLY | unix.MS_NODEV, ""},
		mount{"/dev/vdb", diskDir, "ext4", unix.MS_NODEV | unix.MS_NOATIME, "noinit_itable,no_prefetch_block_bitmaps"},
	)
	if err != nil {
		return err
	}
	upper, work := filepath.Join(diskDir, "upper"), filepath.Join(diskDir, "work")
	err = errors.Join(os.Mkdir(upper, 0o755), os.Chown(upper, guestwire.IDBase, guestwire.IDBase), os.Mkdir(work, 0o700))
	if err != nil {
		return err
	}
	// The host reads the upper layer itself, and knows no metacopy or index.
	layers := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,redirect_dir=on,metacopy=off,index=off", lowerDir, upper, work)
	return mountAll(
		mount{"overlay", rootDir, "overlay", unix.MS_NODEV | unix.MS_NOATIME, layers},
		mount{"sysfs", rootDir + "/sys", "sysfs", inert | unix.MS_RDONLY, ""},
		// Volumes come later, and must reach the workload's namespace. Nothing spreads back from there.
		mount{target: rootDir, flags: unix.MS_SHARED},
	)
}

// isBase tells Glassbox's own root from the others, to each of which the host adds a bundle.
func isBase() bool {
	_, err := os.Lstat(imageBundle)
	return errors.Is(err, os.ErrNotExist)
}

// mountDevices gives the workload a /dev without the disks and the ports.
func mountDevices() error {
	const ttyGroup = 5
	dev := rootDir + "/dev"
	owner := fmt.Sprintf("uid=%d,gid=%[1]d", guestwire.IDBase)
	err := mountAll(
		mount{"tmpfs", dev, "tmpfs", unix.MS_NOSUID, "mode=755,size=1m," + owner},
		mount{"tmpfs", dev + "/shm", "tmpfs", unix.MS_NOSUID | unix.MS_NODEV, "mode=1777,size=100%," + owner},
		mount{"devpts", dev + "/pts", "devpts", unix.MS_NOSUID | unix.MS_NOEXEC,
			fmt.Sprintf("ptmxmode=666,mode=620,gid=%d", guestwire.IDBase+ttyGroup)},
	)
	if err != nil {
		return err
	}
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		var device unix.Stat_t
		path := filepath.Join(dev, name)
		err := errors.Join(
			unix.Stat("/dev/"+name, &device), unix.Mknod(path, unix.S_IFCHR, int(device.Rdev)),
			os.Chmod(path, 0o666), os.Chown(path, guestwire.IDBase, guestwire.IDBase),
		)
		if err != nil {
			return fmt.Errorf("make %s: %w", path, err)
		}
	}
	for name, target := range map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2",
	} {
		if err := os.Symlink(target, filepath.Join(dev, name)); err != nil {
			return err
		}
	}
	return nil
}
