//go:build linux

package test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/glassbox/glassbox/internal/event"
)

func TestRunHandsBackEvidenceThatAStrangerCanVerify(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	if err := os.CopyFS(filepath.Join(h.dir, "job"), os.DirFS("../examples/job")); err != nil {
		t.Fatal(err)
	}
	if report := h.must("run", "--copy", "./job:/job", "--bundle", "job.zip", "--", "python3", "/job/analyse.py"); !strings.Contains(report, "Total: ") {
		t.Errorf("the job printed %q", report)
	}
	h.write("host.pub", h.must("pubkey"))
	// The stranger has the bundle and the key, and nothing else.
	if err := os.RemoveAll(h.data); err != nil {
		t.Fatal(err)
	}
	timeline := h.must("events", "job.zip")
	for _, deed := range []string{"python3 /job/analyse.py", "/tmp/fc-cache /etc/shadow", "/job/.chart-cache", "/job/report.txt"} {
		if !strings.Contains(timeline, deed) {
			t.Errorf("the timeline lacks %q:\n%s", deed, timeline)
		}
	}
	h.must("verify", "job.zip", "--key", "host.pub")
	h.write("other.pub", newHost(t).must("pubkey"))
	h.glassbox("verify", "job.zip", "--key", "other.pub").is(t, 1)
}

func TestRunOpensAndClosesItsRecordWithTheFacts(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	policy := h.write("policy.yaml", "min_isolation: emulated\nreads:\n  sensitive: [/etc/hosts]\n")
	h.shell("cat /etc/hosts", "--policy", policy, "--memory", "300M", "--disk", "100M", "--processes", "77").is(t, 0)
	events := h.events("last")

	first := events[0].GetSessionOpen()
	limits, runtime, template := first.GetLimits(), first.GetRuntime(), first.GetTemplate()
	last := events[len(events)-1].GetSessionClose()
	usage, coverage := last.GetUsage(), last.GetCoverage()
	digests := [][]byte{template.GetKernelSha256(), template.GetInitramfsSha256(), template.GetRootSha256(), template.GetManifestSha256()}
	for fact, holds := range map[string]bool{
		"caller":   first.GetCaller().GetTenant() == "local" && first.GetCaller().GetUser() != "",
		"runtime":  runtime.GetDriver() == "qemu" && runtime.GetIsolation() != "" && len(runtime.GetJail())+len(runtime.GetJailMissing()) == 4,
		"template": strings.HasPrefix(template.GetKernelRelease(), "6.12.") && !slices.ContainsFunc(digests, func(d []byte) bool { return len(d) != sha256.Size }),
		"limits":   limits.GetMemoryBytes() == 300<<20 && limits.GetDiskBytes() == 100<<20 && limits.GetProcesses() == 77 && limits.GetCpuMillis() == 1000,
		"policy":   first.GetPolicy().GetMinIsolation() == "emulated" && slices.Contains(first.GetPolicy().GetReads().GetSensitive(), "/etc/hosts"),
		"reason":   last.GetReason() == "completed",
		"usage":    usage.GetCpuTime().AsDuration() > 0 && usage.GetWallTime().AsDuration() > 0 && usage.GetPeakMemoryBytes() > 0,
		"clean-up": last.GetCleanup().GetComplete(),
		"sensors":  slices.Contains(coverage.GetSensors(), event.SourceGuestKernel) && slices.Contains(coverage.GetSensors(), event.SourceHypervisor),
		"disk":     slices.Contains(coverage.GetSensors(), event.SourceDisk) && coverage.GetMissing()[event.SourceDisk] == "",
		"watch":    slices.Contains(coverage.GetSensors(), event.SourceHostKernel) == (os.Geteuid() == 0),
		"losses":   coverage.GetDrained() && coverage.GetRecordsLost() == 0 && coverage.GetGuestRecords() > 0,
	} {
		if !holds {
			t.Errorf("wrong %s in\n%v\n%v", fact, first, last)
		}
	}
	if scan := h.only(event.DiskScan); scan.Source != event.SourceDisk || !scan.GetDiskScan().GetFrozen() || ofKind(events, event.DiskChange) != nil {
		t.Errorf("a command that only reads left %v and %v", ofKind(events, event.DiskChange), scan)
	}
	if read := h.only(event.FileRead).GetFile().GetFile().GetPath(); string(read) != "/etc/hosts" {
		t.Errorf("recorded a read of %q", read)
	}
}

func TestRunPassesExitCodesThrough(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	for _, c := range []struct {
		argv         []string
		code         int
		says, reason string
	}{
		{[]string{"sh", "-c", "echo oops >&2; exit 42"}, 42, "oops", "exited"},
		{[]string{"/etc/passwd"}, 126, "/etc/passwd", "cannot_run"},
		{[]string{"no-such-program"}, 127, "no-such-program", "command_not_found"},
		{[]string{"sh", "-c", "kill -TERM $$"}, 128 + 15, "signal 15", "signalled"},
	} {
		h.glassbox(append([]string{"run", "-q", "--"}, c.argv...)...).is(t, c.code, c.says).prints(t, "")
		if reason := h.only(event.CommandEnd).GetCommandEnd().GetReason(); reason != c.reason {
			t.Errorf("%q ended as %s, want %s", c.argv, reason, c.reason)
		}
	}
}

func TestRunPassesBinaryInputThrough(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	input := make([]byte, 3<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(input)
	got := h.glassboxWith(bytes.NewReader(input), "run", "-q", "--", "cat").is(t, 0)
	if got.stdout != string(input) {
		t.Errorf("%d bytes in, and %d other bytes out", len(input), len(got.stdout))
	}
	digest, end := sha256.Sum256(input), h.only(event.CommandEnd).GetCommandEnd()
	if !bytes.Equal(end.GetStdin().GetSha256(), digest[:]) || !bytes.Equal(end.GetStdout().GetSha256(), digest[:]) {
		t.Errorf("the record has other digests than %x: %v", digest, end)
	}
}

func TestRunEndsWhenItsReaderHasGone(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	r := &running{Cmd: h.command("run", "-q", "--", "yes")}
	stdout, _ := r.StdoutPipe()
	if err := r.Start(); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadFull(stdout, make([]byte, 20)); err != nil {
		t.Fatal(err)
	}
	stdout.Close()
	r.finish().is(t, 128+13)
	h.verify("last").is(t, 0)
}

func TestRunStreamsToASlowReaderInBoundedMemory(t *testing.T) {
	t.Parallel()
	const size, bound = 200 << 20, 100 << 20
	h := newHost(t).warm()
	// Numbered blocks show loss and disorder, and cost an emulated guest little.
	r := &running{Cmd: h.command("run", "-q", "--", "python3", "-c",
		"import sys\nfor n in range(200): sys.stdout.buffer.write(bytes([n]) * (1 << 20))\nsys.stdout.flush()\nsys.stdin.read()")}
	r.Stderr = &r.stderr
	stdin, _ := r.StdinPipe()
	stdout, _ := r.StdoutPipe()
	if err := r.Start(); err != nil {
		t.Fatal(err)
	}
	block := make([]byte, 1<<20)
	for n := range size >> 20 {
		if _, err := io.ReadFull(stdout, block); err != nil || bytes.Count(block, []byte{byte(n)}) != len(block) {
			t.Fatalf("block %d is wrong: %v", n, err)
		}
		if n == 0 {
			time.Sleep(5 * time.Second)
		}
		time.Sleep(10 * time.Millisecond)
	}
	var peakKiB int
	if _, err := fmt.Sscan(procStatus(uint32(r.Process.Pid))["VmHWM"], &peakKiB); err != nil || peakKiB<<10 > bound {
		t.Errorf("glassbox grew to %d KiB: %v", peakKiB, err)
	}
	stdin.Close()
	if rest, _ := io.ReadAll(stdout); len(rest) > 0 {
		t.Errorf("%d bytes too many", len(rest))
	}
	r.finish().is(t, 0)
}

func TestRunCopiesOddNames(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	names := []string{`a b 'c' "d" 100%s 🙂.txt`, "-rf", "line\nbreak", "not utf-8 \xff", "co:lon/$(id)"}
	argv, want := []string{"run", "-q", "--copy", "in put:/in put", "-w", "/in put", "--", "cat", "--", "link"}, "-rf"
	for _, name := range names {
		h.write("in put/"+name, name)
		argv, want = append(argv, name), want+name
	}
	if err := os.Symlink("-rf", filepath.Join(h.dir, "in put", "link")); err != nil {
		t.Fatal(err)
	}
	h.glassbox(argv...).is(t, 0).prints(t, want)
	var uploaded []string
	for _, e := range ofKind(h.events("last"), event.FileUpload) {
		uploaded = append(uploaded, string(e.GetTransfer().GetPath()))
	}
	for _, name := range names {
		if !slices.Contains(uploaded, "/in put/"+name) {
			t.Errorf("%q is not among the recorded uploads %q", name, uploaded)
		}
	}
}

func TestRunGivesAnOrdinaryDebian(t *testing.T) {
	t.Parallel()
	newHost(t).shell(`set -e
useradd -m alice
su alice -c 'id -un'
su user -c 'sudo id -un'
python3 -c 'import os; os.rename("/usr/share/doc", "/usr/share/moved")'
ls -d /usr/share/moved/bash`).is(t, 0).prints(t, "alice\nroot\n/usr/share/moved/bash\n")
}

func TestRunTenTimesAtOnceGivesTenSessionsOfTheirOwn(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	outcomes := make([]outcome, 10)
	var runs sync.WaitGroup
	began := time.Now().Unix()
	for i := range outcomes {
		runs.Go(func() {
			outcomes[i] = h.glassbox("run", "--", "sh", "-c", "od -An -N16 -tx /dev/urandom | tr -d ' '; date +%s; test ! -e /mark && touch /mark")
		})
	}
	runs.Wait()
	ended := time.Now().Unix()
	random := map[string]bool{}
	for _, got := range outcomes {
		value, clock, _ := strings.Cut(strings.TrimSpace(got.is(t, 0).stdout), "\n")
		random[value] = true
		if now, _ := strconv.ParseInt(clock, 10, 64); now < began || now > ended {
			t.Errorf("the guest's clock showed %s between %d and %d", clock, began, ended)
		}
		h.verify(regexp.MustCompile(`\b[0-9a-f]{32}\b`).FindString(got.stderr)).is(t, 0)
	}
	if len(random) != len(outcomes) {
		t.Errorf("random values repeat: %v", random)
	}
}
