package ledger

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger/verify"
)

// backedUp returns a machine that recorded a session, was backed up, and
// recorded another, whose receipt it also returns.
func backedUp(t *testing.T) (root, backup string, later Receipt) {
	root, backup = t.TempDir(), t.TempDir()
	l := must(openIn(t, root, durable.Disk{}))
	session(t, l, 1)
	copyDir(t, l.dir, backup)
	later = session(t, l, 1)
	check(t, l.Close())
	return root, backup, later
}

func TestSignerRefusesToFork(t *testing.T) {
	const state = "ledger/log/.state/treeState"
	for name, spoil := range map[string]func(t *testing.T, data, backup string){
		"old data folder": func(t *testing.T, data, backup string) { copyDir(t, backup, data) },
		"old log": func(t *testing.T, data, backup string) {
			copyDir(t, filepath.Join(backup, logFolder), filepath.Join(data, logFolder))
		},
		"old folder with no state file": func(t *testing.T, data, backup string) {
			copyDir(t, backup, data)
			check(t, os.Remove(filepath.Join(data, state)))
		},
		"old folder that grew elsewhere": func(t *testing.T, data, backup string) {
			elsewhere := must(open(t.Context(), backup, t.TempDir(), durable.Disk{}))
			session(t, elsewhere, 1, 1, 1, 1)
			check(t, elsewhere.Close())
			copyDir(t, backup, data)
		},
		"no log":                 func(t *testing.T, data, _ string) { check(t, os.RemoveAll(filepath.Join(data, logFolder))) },
		"no tiles":               func(t *testing.T, data, _ string) { check(t, os.RemoveAll(filepath.Join(data, logFolder, "tile"))) },
		"no checkpoint":          func(t *testing.T, data, _ string) { check(t, os.Remove(filepath.Join(data, logFolder, "checkpoint"))) },
		"old key with no ledger": func(t *testing.T, data, _ string) { check(t, os.RemoveAll(filepath.Join(data, "ledger"))) },
	} {
		t.Run(name, func(t *testing.T) {
			root, backup, _ := backedUp(t)
			spoil(t, filepath.Join(root, "data"), backup)
			if _, err := openIn(t, root, durable.Disk{}); !errors.Is(err, ErrFork) {
				t.Errorf("Open: %v", err)
			}
		})
	}
}

func TestMissingOrOldStateFileIsRebuiltFromTheCheckpoint(t *testing.T) {
	const state = "ledger/log/.state/treeState"
	for _, missing := range []string{state, filepath.Dir(state), ""} {
		root, backup, receipt := backedUp(t)
		if missing != "" {
			check(t, os.RemoveAll(filepath.Join(root, "data", missing)))
		} else {
			check(t, os.Rename(filepath.Join(backup, state), filepath.Join(root, "data", state)))
		}
		check(t, os.RemoveAll(filepath.Join(root, "guard")))
		l := must(openIn(t, root, durable.Disk{}))
		if next := session(t, l, 1); next.Index <= receipt.Index {
			t.Errorf("the log went back to entry %d", next.Index)
		}
		expect(t, export(t, l, receipt.Stream), withReceipt(l, receipt), verify.Intact, "")
	}
}

func TestLogRolledBackUnderALiveSessionStopsIt(t *testing.T) {
	root, backup, _ := backedUp(t)
	l := must(openIn(t, root, durable.Disk{}))
	s := must(l.Create(t.Context(), "acme"))
	must(s.Receipt(t.Context()))
	copyDir(t, filepath.Join(backup, logFolder), l.path(logFolder))
	check(t, s.Append(numbered(0)))
	<-s.Failed()
	old, now := must(os.ReadFile(filepath.Join(backup, logFolder, "checkpoint"))), must(os.ReadFile(l.path(logFolder, "checkpoint")))
	if !errors.Is(s.Err(), ErrFork) || !bytes.Equal(old, now) {
		t.Errorf("got %v, and the checkpoint\n%s", s.Err(), now)
	}
}

func TestRefusedFolderStaysReadableAndAFreshOneJustWorks(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	dir, backup := filepath.Join(t.TempDir(), "data"), t.TempDir()
	l := must(Open(t.Context(), dir))
	first := session(t, l, 1)
	copyDir(t, dir, backup)
	session(t, l, 1)
	check(t, l.Close())
	if _, err := Open(t.Context(), backup); !errors.Is(err, ErrFork) {
		t.Errorf("Open of the backup: %v", err)
	}
	expect(t, export(t, must(OpenReadOnly(backup)), first.Stream), withReceipt(l, first), verify.Intact, "")

	check(t, os.RemoveAll(dir))
	fresh := must(Open(t.Context(), dir))
	defer fresh.Close()
	expect(t, export(t, fresh, session(t, fresh, 1).Stream), trusting(fresh), verify.Intact, "")
	if slices.Equal(fresh.PublicKeys(), l.PublicKeys()) {
		t.Error("the new log has the old key")
	}
}

// An operator who gets round the guard is still caught by whoever kept a receipt.
func TestReceiptExposesASecondHistory(t *testing.T) {
	l, elsewhere := newLedger(t), t.TempDir()
	s := must(l.Create(t.Context(), "acme"))
	check(t, s.Append(numbered(0)))
	must(s.Receipt(t.Context()))
	copyDir(t, l.dir, filepath.Join(elsewhere, "data"))
	receipt := fill(t, s)

	forked := must(openIn(t, elsewhere, durable.Disk{}))
	check(t, forked.Recover(t.Context(), nil))
	expect(t, export(t, forked, s.ID()), withReceipt(l, receipt), verify.Altered, "the host signed two different logs")
	session(t, forked, 1)
	expect(t, export(t, forked, s.ID()), withReceipt(l, receipt), verify.Altered, "seal 2: it is not the one in the receipt")
}
