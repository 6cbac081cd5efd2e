//go:build linux

package agent

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// enter makes root the agent's whole world, and sets what commands inherit.
func enter(root string) error {
	err := errors.Join(
		// A mount that came with the namespace is locked; a bind of it can be pivoted to.
		unix.Mount(root, root, "", unix.MS_BIND|unix.MS_REC, ""),
		unix.Mount("proc", root+"/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
		unix.Chdir(root),
		unix.PivotRoot(".", "."),
		unix.Unmount(".", unix.MNT_DETACH),
		unix.Chdir("/"),
		unix.Sethostname([]byte("glassbox")),
	)
	if err != nil {
		return fmt.Errorf("enter the workload's root: %w", err)
	}
	// With mounts or chroot, a workload could choose the path a file is recorded under.
	for _, capability := range []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT} {
		if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability, 0); errno != 0 {
			return fmt.Errorf("drop capability %d: %w", capability, errno)
		}
	}
	// Behind the sensor's guard. Ignoring these instead would pass to commands.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGABRT)
	return nil
}
