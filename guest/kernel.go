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

// setting is a value for a file of procfs, sysfs or cgroupfs.
type setting struct {
	path  string
	value any
}

func apply(settings ...setting) error {
	for _, s := range settings {
		if err := os.WriteFile(s.path, fmt.Append(nil, s.value), 0); err != nil {
			return err
		}
	}
	return nil
}

func loadModules() error {
	modules, err := filepath.Glob(filepath.Join("/", guestwire.ModulesDir, "*"))
	if err != nil {
		return err
	}
	for _, path := range modules {
		module, err := os.Open(path)
		if err != nil {
			return err
		}
		err = unix.FinitModule(int(module.Fd()), "", unix.MODULE_INIT_COMPRESSED_FILE)
		if err := errors.Join(err, module.Close(), os.Remove(path)); err != nil {
			return fmt.Errorf("load %s: %w", path, err)
		}
	}
	return nil
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return errors.Join(unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request), unix.Close(fd), apply(
		// The workload has no capability over the network, yet expects root's ease.
		setting{"/proc/sys/net/ipv4/ip_unprivileged_port_start", 0},
		setting{"/proc/sys/net/ipv4/ping_group_range", fmt.Sprint(guestwire.IDBase, guestwire.IDBase+guestwire.IDCount-1)},
	))
}

// closeKernel shuts the ways of changing the running kernel, or of working
// behind the sensor's back. All but io_uring's switch are one-way.
func closeKernel() error {
	return apply(
		setting{"/proc/sys/kernel/io_uring_disabled", 2},
		setting{"/proc/sys/kernel/unprivileged_bpf_disabled", 1},
		setting{"/proc/sys/kernel/kexec_load_disabled", 1},
		setting{"/proc/sys/kernel/modules_disabled", 1},
		setting{"/proc/sys/kernel/modprobe", "\n"},
		setting{"/proc/sys/kernel/kptr_restrict", 2},
		setting{"/proc/sys/kernel/dmesg_restrict", 1},
		setting{"/sys/kernel/security/lockdown", "integrity"},
	)
}
