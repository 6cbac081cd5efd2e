//go:build linux

package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/guest/internal/port"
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
		if strings.Contains(path, "vsock") && !port.OverVsock() {
			if err := os.Remove(path); err != nil {
				return err
			}
			continue
		}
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
