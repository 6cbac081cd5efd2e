package ledger

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

// rootToErase has one session, of six events.
func rootToErase(t *testing.T) string {
	root := t.TempDir()
	l := must(openIn(t, root, durable.Disk{}))
	session(t, l, 3, 3)
	check(t, l.Close())
	return root
}

func eraseMiddle(t *testing.T, root string, disk durable.Disk) error {
	l, err := openIn(t, root, disk)
	if err != nil {
		return err
	}
	l.logger.cancel() // Steps are numbered, so no timer may reorder them.
	_, err = l.Erase(t.Context(), onRequest, must(l.Last()), Span{1, 4})
	return errors.Join(err, l.Close())
}

// checkErasure looks at a folder before and after a restart. It returns whether
// the restart finished an erasure that had not been acknowledged.
func checkErasure(t *testing.T, root string, acknowledged bool) (finished bool) {
	t.Helper()
	const untouched, erased = "pppppp", "peeeep"
	found := must(OpenReadOnly(filepath.Join(root, "data")))
	id := must(found.Last())
	expect(t, export(t, found, id), trusting(found), verify.Intact, "")
	before := statesOf(t, found, id)

	l := must(openIn(t, root, durable.Disk{}))
	check(t, l.Recover(t.Context(), nil))
	after, onRecord := statesOf(t, l, id), len(unzip(export(t, l, id))["annex.headers"]) > 0
	if want := map[bool]string{false: untouched, true: erased}[onRecord]; after != want || acknowledged && before != erased {
		t.Fatalf("the details were %s and then %s; on record: %t, acknowledged: %t", before, after, onRecord, acknowledged)
	}
	var swept []record.StreamID
	check(t, l.Sweep(func(ids []record.StreamID) error { swept = ids; return nil }))
	if !onRecord {
		must(l.Erase(t.Context(), onRequest, id, Span{1, 4}))
	} else if !slices.Contains(swept, id) {
		t.Fatal("nothing would erase what else is kept of the session")
	}
	if r := expect(t, export(t, l, id), trusting(l), verify.Intact, ""); r.Erased != 4 || bytes.Count(storedDetails(l, id), []byte("secret")) != 2 {
		t.Fatalf("%d erased, and on disk %q", r.Erased, storedDetails(l, id))
	}
	if left := must(l.namesIn(erasingFolder)); len(left) > 0 {
		t.Fatalf("still to do: %v", left)
	}
	check(t, l.Close())
	return before != after
}

// atEveryWrite calls interrupt on a fresh copy for each step, until it says that there is no such step.
func atEveryWrite(t *testing.T, interrupt func(root string, step int) (acknowledged, reached bool)) {
	prepared, finished, step := rootToErase(t), 0, 1
	for reached := true; reached; step++ {
		root := t.TempDir()
		copyDir(t, prepared, root)
		var acknowledged bool
		if acknowledged, reached = interrupt(root, step); checkErasure(t, root, acknowledged) {
			finished++
		}
	}
	if t.Logf("%d steps; recovery finished %d erasures", step, finished); finished < 4 {
		t.Error("too few fell between the record and the destruction")
	}
}

func TestKillAtEveryWriteOfAnErasure(t *testing.T) {
	const victimEnv = "GLASSBOX_LEDGER_TEST_ERASE"
	if step, root, isChild := strings.Cut(os.Getenv(victimEnv), " "); isChild {
		check(t, eraseMiddle(t, root, breakAt(must(strconv.Atoi(step)), func() error {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		})))
		return
	}
	t.Parallel()
	atEveryWrite(t, func(root string, step int) (acknowledged, reached bool) {
		cmd := exec.Command(must(os.Executable()), "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), victimEnv+"="+strconv.Itoa(step)+" "+root, "GORACE=atexit_sleep_ms=0")
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() > 0 {
			t.Fatalf("step %d: %s", step, out)
		}
		return err == nil, err != nil
	})
}

func TestIOErrorAtEveryWriteOfAnErasure(t *testing.T) {
	t.Parallel()
	atEveryWrite(t, func(root string, step int) (acknowledged, reached bool) {
		err := eraseMiddle(t, root, breakAt(step, func() error { reached = true; return syscall.EIO }))
		if err != nil && !errors.Is(err, syscall.EIO) || errors.Is(err, ErrDamaged) {
			t.Errorf("step %d: %v", step, err)
		}
		return err == nil, reached
	})
}

// Of what was not synced, this power cut keeps only zeros in the details: the
// worst order in which a disk could have written them.
func TestPowerCutAtEveryWriteOfAnErasure(t *testing.T) {
	t.Parallel()
	atEveryWrite(t, func(image string, step int) (acknowledged, reached bool) {
		root := t.TempDir()
		copyDir(t, image, root)
		var mu sync.Mutex
		steps, synced := 0, map[string][]byte{}
		cut := func() {
			copyDir(t, root, image)
			for path, content := range synced {
				copied := filepath.Join(image, strings.TrimPrefix(path, root))
				written, err := os.ReadFile(copied)
				for i := range min(len(written), len(content)) {
					if written[i] == 0 && filepath.Base(path) == "details" {
						content[i] = 0
					}
				}
				if err == nil {
					check(t, os.WriteFile(copied, content, 0o600))
				}
			}
		}
		check(t, eraseMiddle(t, root, durable.Disk{Before: func(s durable.Step) error {
			mu.Lock()
			defer mu.Unlock()
			if steps++; steps == step {
				cut()
			}
			if _, dirty := synced[s.Path]; s.Op == "write" && !dirty {
				synced[s.Path] = must(os.ReadFile(s.Path))
			} else if s.Op == "sync" {
				delete(synced, s.Path)
			}
			return nil
		}}))
		if steps < step {
			cut()
		}
		return steps < step, steps >= step
	})
}
