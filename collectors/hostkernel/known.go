//go:build linux

package hostkernel

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/collectors/hostkernel/internal/bpf"
)

// This file is all of a VMM's known behaviour, beyond signalling itself.

// VMM names a program whose behaviour is known.
type VMM int

// The VMMs that can be watched.
const (
	QEMU VMM = iota
	Firecracker
)

// lateReads are what libc and GLib read on first need, which can come at any time.
var lateReads = []string{
	// For a new malloc arena, or to shrink one.
	"/sys/devices/system/cpu/online", "/sys/devices/system/cpu/possible", "/proc/stat",
	"/proc/sys/vm/overcommit_memory", "/sys/kernel/mm/transparent_hugepage/*",
	// To tell the date, and to seed GLib's random numbers.
	"/etc/localtime", "/usr/share/zoneinfo/UTC", "/dev/urandom",
	// To end a thread, and to word the message of a crash.
	"/etc/ld.so.cache",
}

// mostLateCalls is far more than a VMM needs, and too few to fill the ring that all watches share.
const mostLateCalls = 4096

// lateLibraries are the same, but lie wherever the host keeps its libraries.
var lateLibraries = []string{"libgcc_s.so.1", "gconv-modules*", "charset.alias"}

// ignored is not worth an event: a thread that could not be made, as clone3 never can under QEMU's filter.
func (a action) ignored() bool {
	return (a.call == "clone" || a.call == "clone3") && a.flags&unix.CLONE_THREAD != 0
}

// known reports whether an honest VMM does or suffers this. Until the guest
// runs, nothing hostile has reached the VMM, and what it loads differs by host.
func (a action) known(vmm VMM, guestRuns bool) bool {
	if vmm == Firecracker {
		switch {
		case a.isSeccompTrap():
			return false
		case a.call == "listen":
			// For its API and its vsock, in a folder that only we can reach.
			return !guestRuns
		case a.call == "accept4":
			// The guest's channels are dialled once it runs. The guest itself dials
			// nothing, unless it has got past its sensor: that shows as a socket call.
			return true
		}
	}
	switch a.sighting {
	case bpf.WatchSightingSIGHTING_START, bpf.WatchSightingSIGHTING_SIGNAL_RECEIVED, bpf.WatchSightingSIGHTING_OOM:
		return true
	}
	switch a.call {
	case "open", "openat":
		// A name cannot be read here if its page has just been evicted.
		return !guestRuns || a.onlyReads() && (isLateRead(a.path) || a.failed && a.path == "")
	case "io_uring_setup":
		// QEMU asks for a ring, whose work no system call would show. The jail refuses.
		return !guestRuns && a.failed
	case "socket", "socketpair", "connect", "bind":
		// Libraries look for local services as they start.
		return !guestRuns && (a.family == unix.AF_UNIX || a.family == unix.AF_NETLINK)
	}
	return false
}

// isSeccompTrap is how Firecracker's filter refuses. It handles the signal, and exits.
func (a action) isSeccompTrap() bool {
	return a.sighting == bpf.WatchSightingSIGHTING_SIGNAL_RECEIVED && a.signal == int32(unix.SIGSYS) && a.other == 0
}

func (a action) onlyReads() bool {
	return a.flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) == unix.O_RDONLY
}

func isLateRead(name string) bool {
	if name != path.Clean(name) {
		return false
	}
	inLibraries := strings.HasPrefix(name, "/lib") || strings.HasPrefix(name, "/usr/lib")
	return matchesAny(lateReads, name) || inLibraries && matchesAny(lateLibraries, path.Base(name))
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // the patterns are well formed
		return matches
	})
}
