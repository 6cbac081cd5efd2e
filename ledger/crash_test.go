package ledger

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger/internal/store"
)

func TestKillAtEveryWriteLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	gaps, step := 0, 1
	for killed := true; killed; step++ {
		root := t.TempDir()
		var out bytes.Buffer
		cmd := child(root, step, 1, &out)
		if killed = cmd.Run() != nil; cmd.ProcessState.ExitCode() > 0 {
			t.Fatalf("step %d: %v", step, cmd.ProcessState)
		}
		gaps += checkRecovered(t, root, out.String())
	}
	if t.Logf("%d steps, %d gaps", step, gaps); gaps < 20 {
		t.Error("too few kills fell within the session")
	}
}

func TestKillAtEveryWriteOfRecoveryLosesNothing(t *testing.T) {
	t.Parallel()
	crashed := t.TempDir()
	var acknowledged bytes.Buffer
	var syncs atomic.Int64
	err := work(crashed, durable.Disk{Before: func(s durable.Step) error {
		// The first is the tenant's; the third is the session's second batch.
		if s.Op == "sync" && filepath.Base(s.Path) == "headers" && syncs.Add(1) == 3 {
			return syscall.EIO
		}
		return nil
	}}, &acknowledged)
	if !errors.Is(err, syscall.EIO) {
		t.Fatal(err)
	}
	for step := 1; ; step++ {
		root := t.TempDir()
		copyDir(t, crashed, root)
		var out bytes.Buffer
		_ = child(root, step, 1, &out).Run()
		if checkRecovered(t, root, acknowledged.String()+out.String()) == 0 {
			t.Fatalf("step %d: no gap", step)
		}
		if out.Len() > 0 {
			return
		}
	}
}

func TestFullDiskAtEveryWriteIsReportedAndLosesNothing(t *testing.T) {
	t.Parallel()
	for step := 1; ; step++ {
		root := t.TempDir()
		var out bytes.Buffer
		var failed atomic.Bool
		err := work(root, breakAt(step, func() error { failed.Store(true); return syscall.ENOSPC }), &out)
		// Only the logging of a tenant's seal is tried again, and so may pass unseen.
		if err != nil && (!errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), "free some space")) {
			t.Errorf("step %d: %v", step, err)
		}
		checkRecovered(t, root, out.String())
		if !failed.Load() {
			return
		}
	}
}

// A power cut drops whatever was not synced. Renamed files are synced under
// their first name, and are not tracked.
func TestPowerCutAtEveryWriteLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	for step, cut := 1, true; cut; step++ {
		root, image := t.TempDir(), t.TempDir()
		var mu sync.Mutex
		var out, acknowledged bytes.Buffer
		steps, synced := 0, map[string][]byte{}
		check(t, work(root, durable.Disk{Before: func(s durable.Step) error {
			mu.Lock()
			defer mu.Unlock()
			if steps++; steps == step {
				copyDir(t, root, image)
				acknowledged.Write(out.Bytes())
				for path, content := range synced {
					if copied := filepath.Join(image, strings.TrimPrefix(path, root)); must(filepath.Glob(copied)) != nil {
						check(t, os.WriteFile(copied, content, 0o600))
					}
				}
			}
			if _, dirty := synced[s.Path]; s.Op == "write" && !dirty {
				synced[s.Path] = must(os.ReadFile(s.Path))
			} else if s.Op == "sync" {
				delete(synced, s.Path)
			}
			return nil
		}}, lockedWriter{&mu, &out}))
		cut = steps >= step
		checkRecovered(t, image, acknowledged.String())
	}
}

type lockedWriter struct {
	mu *sync.Mutex
	w  io.Writer
}

func (l lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}

// These kills also land in Tessera's own writes, which have no hook.
func TestKillsAtArbitraryMomentsLoseNothingAcknowledged(t *testing.T) {
	root := t.TempDir()
	var acknowledged []byte
	for round := range 25 {
		cmd := child(root, 0, 1000, nil)
		out := bufio.NewReader(must(cmd.StdoutPipe()))
		check(t, cmd.Start())
		acknowledged = append(acknowledged, must(out.ReadBytes('\n'))...)
		time.Sleep(time.Duration(round) * 700 * time.Microsecond)
		check(t, cmd.Process.Kill())
		acknowledged = append(acknowledged, must(io.ReadAll(out))...)
		_ = cmd.Wait()
	}
	if checkRecovered(t, root, string(acknowledged)) == 0 {
		t.Error("no kill fell within a session")
	}
}

func TestTenProcessesShareOneNewFolder(t *testing.T) {
	root := t.TempDir()
	var outs [10]bytes.Buffer
	var cmds []*exec.Cmd
	for i := range outs {
		cmds = append(cmds, child(root, 0, 3, &outs[i]))
		check(t, cmds[i].Start())
	}
	var acknowledged string
	for i, cmd := range cmds {
		check(t, cmd.Wait())
		acknowledged += outs[i].String()
	}
	if gaps := checkRecovered(t, root, acknowledged); gaps != 0 || strings.Count(acknowledged, "\n") != 30*5 {
		t.Errorf("%d gaps in\n%s", gaps, acknowledged)
	}
}

func TestFailureIsStickyThoughTheDiskRecovers(t *testing.T) {
	var broken atomic.Bool
	l := must(openIn(t, t.TempDir(), durable.Disk{Before: func(s durable.Step) error {
		if s.Op == "sync" && filepath.Base(s.Path) == "details" && broken.CompareAndSwap(true, false) {
			return syscall.EIO
		}
		return nil
	}}))
	s := must(l.Create(t.Context(), "acme"))
	broken.Store(true)
	check(t, s.Append(numbered(0)))
	<-s.Failed()
	_, receipt := s.Receipt(t.Context())
	_, closed := s.Close(t.Context())
	for i, err := range []error{s.Err(), s.Append(numbered(1)), s.Sync(), receipt, closed} {
		if !errors.Is(err, syscall.EIO) {
			t.Errorf("call %d: %v", i, err)
		}
	}
}

func TestRecoveryNeverCutsAcknowledgedEvents(t *testing.T) {
	l := newLedger(t)
	s := must(l.Create(t.Context(), "acme"))
	check(t, errors.Join(s.Append(numbered(0), numbered(1)), s.Sync()))
	s.end(func() (Receipt, error) { return Receipt{}, nil })
	path := filepath.Join(l.streamDir(s.ID()), "details")
	damaged := must(os.ReadFile(path))
	damaged = damaged[:len(damaged)-1]
	check(t, os.WriteFile(path, damaged, 0o600))

	if err := l.Recover(t.Context(), nil); !errors.Is(err, store.ErrDamaged) {
		t.Fatalf("Recover: %v", err)
	}
	check(t, l.Recover(t.Context(), nil))
	if _, err := readAll(l, s.ID(), 0); !errors.Is(err, ErrDamaged) || !bytes.Equal(must(os.ReadFile(path)), damaged) {
		t.Errorf("Events: %v", err)
	}
}
