//go:build linux

package test

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
)

func signalProcess(t *testing.T, pid int, signal syscall.Signal) {
	t.Helper()
	if err := syscall.Kill(pid, signal); err != nil {
		t.Fatal(err)
	}
}

// closedAs checks the last session's reason, and that nothing of its VM is left.
func (h *host) closedAs(reason string) {
	h.t.Helper()
	last := h.only(event.SessionClose)
	if closed := last.GetSessionClose(); closed.GetReason() != reason || !closed.GetCleanup().GetComplete() {
		h.t.Errorf("closed with %v, want %s", closed, reason)
	}
	if pid := h.only(event.VMStart).GetVmStart().GetHostPid(); !hasEnded(pid) {
		h.t.Errorf("QEMU still runs as process %d", pid)
	}
	disks, _ := filepath.Glob(filepath.Join(h.data, "scratch", "*"))
	if left := append(cgroupsOf(last.Stream.String()), disks...); len(left) > 0 {
		h.t.Errorf("left behind: %q", left)
	}
}

func TestRunSealsItsRecordOnCtrlC(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	r := h.startSleeper()
	signalProcess(t, r.Process.Pid, syscall.SIGINT)
	r.finish().is(t, 130, "sealed").saysOneLine(t)
	h.closedAs("interrupted")
	h.verify("last").is(t, 0)
}

func TestRunTakesItsVMAlongWhenKilled(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	r := h.startSleeper()
	signalProcess(t, r.Process.Pid, syscall.SIGKILL)
	r.finish()
	eventually(t, "QEMU has ended", func() bool { return hasEnded(r.vm.GetHostPid()) })
	first := h.only(event.SessionOpen)
	if slices.Contains(first.GetSessionOpen().GetRuntime().GetJail(), "cgroup") && len(cgroupsOf(first.Stream.String())) == 0 {
		t.Error("the jail claims a cgroup that cannot be found")
	}
	h.verify("last").is(t, 3)
	h.closedAs("host_restart")
}

func TestRunDeclaresAGapWhenQEMUIsKilled(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			h := newHost(t)
			r := h.startSleeper()
			signalProcess(t, int(r.vm.GetHostPid()), signal)
			r.finish().is(t, 125, "the VMM was killed").saysOneLine(t)
			h.closedAs("host_failure")
			if exit := h.only(event.VMExit).GetVmExit(); exit.GetRequested() {
				t.Errorf("recorded as requested: %v", exit)
			}
			h.only(event.Gap)
			h.verify("last").is(t, 3)
		})
	}
}

func TestRunRefusesBadCallsBeforeAnyRecord(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.write("typo.yaml", "min_isolation: emulated\nreads:\n  sensitiv: [/job]\n")
	h.write("kvm.yaml", "min_isolation: kvm\n")
	for says, arguments := range map[string][]string{
		"no command to run":     {},
		"absent: no such file":  {"--copy", "absent:/job", "true"},
		"absolute DST":          {"--copy", "kvm.yaml", "true"},
		"absent.yaml: no such":  {"--policy", "absent.yaml", "true"},
		"typo.yaml:3:":          {"--policy", "typo.yaml", "true"},
		"min_isolation is kvm":  {"--policy", "kvm.yaml", "--runtime", "qemu-emulated", "true"},
		"cannot write in gone":  {"--bundle", "gone/job.zip", "true"},
		"such as 256M":          {"--memory", "plenty", "true"},
		"it must be from 16MiB": {"--memory", "1K", "true"},
		"choose auto":           {"--runtime", "xen", "true"},
	} {
		h.glassbox(append([]string{"run"}, arguments...)...).is(t, 125, says).saysOneLine(t)
	}
	h.env = append(h.env, "PATH="+h.dir)
	h.shell("true").is(t, 125, "apt-get install qemu-system-x86").saysOneLine(t)
	if _, err := os.Stat(h.data); err == nil {
		t.Error("a refused call made a data folder")
	}
}
