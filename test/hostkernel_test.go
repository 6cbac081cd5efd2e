//go:build linux && amd64

package test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func watchedHost(t *testing.T) *host {
	h := newHost(t)
	if os.Geteuid() != 0 {
		t.Skip("only root can load eBPF programs")
	}
	return h.warm()
}

// through has every later call of glassbox go through a line of shell.
func (h *host) through(line string) {
	wrapper := h.write("wrapper", fmt.Sprintf("#!/bin/sh\nexec %s '%s' \"$@\"\n", line, h.binary))
	if err := os.Chmod(wrapper, 0o755); err != nil {
		h.t.Fatal(err)
	}
	h.binary = wrapper
}

// replaceQEMU shows glassbox alone the stand-in in QEMU's place. With QEMU's size and date, it inherits its snapshots.
func (h *host) replaceQEMU() {
	t, standIn := h.t, filepath.Join(h.dir, "standin")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", standIn, "../collectors/hostkernel/internal/standin")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	qemu := succeeds(exec.LookPath("qemu-system-x86_64"))(t)
	info := succeeds(os.Stat(qemu))(t)
	if err := errors.Join(os.Truncate(standIn, info.Size()), os.Chtimes(standIn, info.ModTime(), info.ModTime())); err != nil {
		t.Fatal(err)
	}
	h.through(fmt.Sprintf(`unshare --mount sh -c 'mount --bind %s %s && exec "$@"' -`, standIn, qemu))
}

// injectCall plays a QEMU that was taken over: its main thread makes a system call in place of the one it waits in.
func injectCall(t *testing.T, vm *glassboxv1.VmStart, number, first, second uint64) {
	t.Helper()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	pid := int(vm.GetHostPid())
	eventually(t, "QEMU waits in a system call", func() bool {
		var registers syscall.PtraceRegs
		err := syscall.PtraceAttach(pid)
		if err == nil {
			_, err = syscall.Wait4(pid, nil, syscall.WALL, nil)
		}
		err = errors.Join(err, syscall.PtraceGetRegs(pid, &registers))
		waits := int64(registers.Orig_rax) >= 0
		if waits {
			const instruction = 2
			registers.Rip -= instruction
			registers.Orig_rax, registers.Rax, registers.Rdi, registers.Rsi, registers.Rdx = ^uint64(0), number, first, second, 0
		}
		if err := errors.Join(err, syscall.PtraceSetRegs(pid, &registers), syscall.PtraceDetach(pid)); err != nil {
			t.Fatal(err)
		}
		return waits
	})
}

func TestAnOrdinarySessionHasAFewEventsFromTheHostsKernel(t *testing.T) {
	t.Parallel()
	h := watchedHost(t)
	h.shell("true", "--policy", h.write("policy.yaml", "evidence: {require_host_kernel: true}")).is(t, 0)
	events := h.events("last")
	var told, opens uint64
	for _, e := range events {
		if e.Source == event.SourceHostKernel {
			told++
		}
		if e.Kind == event.VMMOpen {
			opens += e.GetVmm().GetCount()
		}
	}
	started, coverage := h.only(event.VMMExec).GetVmm(), events[len(events)-1].GetSessionClose().GetCoverage()
	if events[0].Kind != event.SessionOpen || told > 12 || opens < 20 || !strings.Contains(string(started.GetPath()), "qemu") ||
		started.GetPid() != h.only(event.VMStart).GetVmStart().GetHostPid() {
		t.Errorf("%d events, for %d opens and %v", told, opens, started)
	}
	if !slices.Contains(coverage.GetSensors(), event.SourceHostKernel) || coverage.GetMissing()[event.SourceHostKernel] != "" {
		t.Errorf("coverage is %v", coverage)
	}
}

func TestAHostThatCannotWatchSaysSoAndPolicyRefusesIt(t *testing.T) {
	t.Parallel()
	for reason, line := range map[string]string{
		"no BTF":            `unshare --mount sh -c 'mount -t tmpfs none /sys/kernel/btf && exec "$@"' -`,
		"may not load eBPF": "setpriv --bounding-set -sys_admin,-bpf,-perfmon",
	} {
		h := watchedHost(t)
		h.through(line)
		h.shell("true", "--policy", h.write("policy.yaml", "evidence: {require_host_kernel: true}")).
			is(t, 125, "denied by policy", "require_host_kernel", reason).saysOneLine(t)
		if report := h.must("doctor"); !strings.Contains(report, reason) {
			t.Errorf("doctor does not say %q:\n%s", reason, report)
		}
		h.shell("true").is(t, 0)
		coverage := h.only(event.SessionClose).GetSessionClose().GetCoverage()
		if slices.Contains(coverage.GetSensors(), event.SourceHostKernel) || !strings.Contains(coverage.GetMissing()[event.SourceHostKernel], reason) {
			t.Errorf("coverage is %v", coverage)
		}
	}
}

// escape returns a session's one finding, having checked that it is an escape.
func (h *host) escape(session string) *glassboxv1.Finding {
	h.t.Helper()
	h.verify(session).is(h.t, 3)
	findings := ofKind(h.events(session), event.Finding)
	if len(findings) != 1 || findings[0].Source != event.SourceHostKernel || findings[0].GetFinding().GetReason() != "escape" {
		h.t.Fatalf("the findings are %v", findings)
	}
	return findings[0].GetFinding()
}

func TestAPIEndsAStandInVMMsSessionAsAnEscape(t *testing.T) {
	t.Parallel()
	h := watchedHost(t)
	h.replaceQEMU()
	s := h.serve("")
	fails(s.as("acme").CreateSession(t.Context(), &glassboxv1.CreateSessionRequest{}))(t, "escape", "/etc/passwd")
	if finding := s.escape("last"); string(finding.GetSubject()) != "/etc/passwd" {
		t.Errorf("found %v", finding)
	}
	s.closedAs("escape")
}

func TestAPIReportsAnEscapeInMidCommand(t *testing.T) {
	t.Parallel()
	s := watchedHost(t).serve("")
	c := s.as("acme")
	b, neighbour := c.sandbox(t, nil), c.sandbox(t, nil)
	id := b.start(t, "echo up; sleep 300", nil)
	injectCall(t, b.vm(t), syscall.SYS_SOCKET, syscall.AF_INET, syscall.SOCK_STREAM)

	resultIs(t, b.result(t, id), "escape", 125, glassboxv1.Fault_FAULT_WORKLOAD)
	if got := b.destroy(t).Session; got.Reason != "escape" || got.Fault != glassboxv1.Fault_FAULT_WORKLOAD {
		t.Errorf("closed as %v", got)
	}
	if metrics := c.fetch(t, http.MethodGet, "/metrics", nil).body; !strings.Contains(metrics, `glassbox_sessions_closed_total{reason="escape"} 1`) {
		t.Errorf("the metrics count no escape:\n%s", metrics)
	}
	if finding := s.escape(b.id); !strings.Contains(finding.GetMessage(), "socket") {
		t.Errorf("found %v", finding)
	}
	s.leftNothing(t, b)
	fails(b.Run(t.Context(), &glassboxv1.RunRequest{SessionId: b.id, Argv: []string{"true"}}))(t, "escape")
	neighbour.prints(t, "echo unharmed", "unharmed\n")
}

func TestRunReportsWhatQEMUsOwnFilterStopsAsAnEscape(t *testing.T) {
	t.Parallel()
	h := watchedHost(t)
	r := h.startSleeper()
	injectCall(t, r.vm, syscall.SYS_EXECVE, 0, 0)
	r.finish().is(t, 125, "escape: the VMM called execve").saysOneLine(t)
	h.closedAs("escape")
	h.escape("last")
}
