package ledger

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

func backUp(t *testing.T, l *Ledger, withKey bool) string {
	t.Helper()
	dir := t.TempDir()
	must(l.Backup(t.Context(), dir, withKey))
	return dir
}

// restoreIn is Restore on a pretend machine.
func restoreIn(t *testing.T, root, from string, moved bool) error {
	return restore(t.Context(), Restoration{
		From: from, To: filepath.Join(root, "data"), NothingSignedSince: moved, Finish: func() error { return nil },
	}, filepath.Join(root, "guard"))
}

// verdictOf fails if a stream reads as altered or damaged.
func verdictOf(t *testing.T, l *Ledger, id record.StreamID) verify.Verdict {
	t.Helper()
	file := export(t, l, id)
	r := must(verify.Bundle(bytes.NewReader(file), int64(len(file)), trusting(l)))
	if r.Verdict == verify.Altered {
		t.Fatalf("%s: %s: %s", id, r.Where, r.Why)
	}
	return r.Verdict
}

func TestBackupsOfABusyLedgerHoldAllThatHadEndedAndNothingAltered(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	l := must(openIn(t, root, durable.Disk{}))
	var mu sync.Mutex
	var ended []Receipt
	progress := make(chan struct{}, 1)
	busy, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	for range 3 {
		workers.Go(func() {
			for n := 0; busy.Err() == nil; n++ {
				receipt := session(t, l, 2, 1, 1, 1, 1, 1)
				mu.Lock()
				ended = append(ended, receipt)
				mu.Unlock()
				signal(progress)
				must(l.Erase(t.Context(), onRequest, receipt.Stream, Span{1, 1}))
				if n%5 == 1 {
					must(rotateIn(t, root, durable.Disk{}, Rotation{}))
				}
			}
		})
	}
	backups := map[string][]Receipt{}
	// Past 256 entries, partial tiles are removed under the copy.
	for size := uint64(0); size < 300; {
		<-progress
		mu.Lock()
		dir, before := t.TempDir(), ended
		mu.Unlock()
		size, backups[dir] = must(l.Backup(t.Context(), dir, true)), before
	}
	stop()
	workers.Wait()
	check(t, errors.Join(l.Close(), lose(t, l.dir)))

	for dir, before := range backups {
		check(t, errors.Join(must(CheckStreams(t.Context(), dir))...))
		copied := must(OpenReadOnly(dir))
		for _, receipt := range before {
			expect(t, export(t, copied, receipt.Stream), withReceipt(copied, receipt), verify.Intact, "")
		}
		verdictOf(t, copied, must(copied.TenantStream("acme")))
		// This forks the log, but shows that each copy is whole enough to go on from.
		elsewhere := t.TempDir()
		check(t, restoreIn(t, elsewhere, dir, true))
		restored := must(openIn(t, elsewhere, durable.Disk{}))
		check(t, restored.Recover(t.Context(), closeEvent))
		session(t, restored, 1)
		for _, e := range must(readAll(restored, must(restored.TenantStream("acme")), 0)) {
			if e.Kind == event.SessionListed {
				verdictOf(t, restored, record.StreamID([]byte(e.Ref)))
			}
		}
		check(t, restored.Close())
	}
	t.Logf("%d backups", len(backups))
}

func TestABackupNeverSignsAndHasAKeyOnlyIfAsked(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	live := must(l.Create(t.Context(), "acme"))
	must(live.Receipt(t.Context()))
	for _, withKey := range []bool{false, true} {
		dir := backUp(t, l, withKey)
		if _, err := os.Stat(filepath.Join(dir, keysFolder, "signer.pem")); (err == nil) != withKey {
			t.Errorf("asked for the key: %v; got %v", withKey, err)
		}
		if _, err := open(t.Context(), dir, t.TempDir(), durable.Disk{}); !errors.Is(err, ErrFork) {
			t.Errorf("Open: %v", err)
		}
		expect(t, export(t, must(OpenReadOnly(dir)), live.ID()), trusting(l), verify.Incomplete, "open")
	}
}

// lose moves a folder away. Removing it could race with Tessera, which may touch its lock file just after Close.
func lose(t *testing.T, dir string) error { return os.Rename(dir, filepath.Join(t.TempDir(), "lost")) }

func TestARestoreGoesOnWithTheLogOnlyWhereThatCannotForkIt(t *testing.T) {
	t.Parallel()
	root, elsewhere := t.TempDir(), t.TempDir()
	l := must(openIn(t, root, durable.Disk{}))
	first := session(t, l, 2)
	older := backUp(t, l, true)
	must(l.SetHold(t.Context(), "acme", Hold{Name: "case", Reason: "notice", Session: first.Stream}))
	second := session(t, l, 2)
	check(t, l.Close())
	newest := backUp(t, l, true)

	wantError(t, restoreIn(t, root, newest, false), "is not empty")
	wantError(t, restoreIn(t, elsewhere, newest, true), "it is still in "+l.dir)
	wantError(t, restoreIn(t, elsewhere, l.dir, true), "no backup")
	check(t, lose(t, l.dir))
	wantError(t, restoreIn(t, root, older, false), "use a newer backup")
	wantError(t, restoreIn(t, root, older, true), "use a newer backup")
	wantError(t, restoreIn(t, elsewhere, newest, false), "cannot tell")

	for machine, moved := range map[string]bool{root: false, elsewhere: true} {
		check(t, restoreIn(t, machine, newest, moved))
		restored := must(openIn(t, machine, durable.Disk{}))
		refusedWith(restored.Erase(t.Context(), onRequest, first.Stream))(t, ErrHeld)
		must(restored.Erase(t.Context(), onRequest, second.Stream))
		for _, receipt := range []Receipt{first, second, session(t, restored, 1)} {
			expect(t, export(t, restored, receipt.Stream), withReceipt(l, receipt), verify.Intact, "")
		}
		check(t, errors.Join(restored.Close(), lose(t, restored.dir)))
	}
}

func TestARestoreThatFailsLeavesAFolderThatNeverSigns(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	l := must(openIn(t, root, durable.Disk{}))
	session(t, l, 1)
	check(t, l.Close())
	dir := backUp(t, l, true)
	check(t, lose(t, l.dir))
	err := restore(t.Context(), Restoration{From: dir, To: l.dir, Finish: func() error { return syscall.EIO }}, filepath.Join(root, "guard"))
	if _, opening := openIn(t, root, durable.Disk{}); !errors.Is(err, syscall.EIO) || !errors.Is(opening, ErrFork) {
		t.Errorf("Restore: %v; Open: %v", err, opening)
	}
}

func TestALogWithDamagedTilesMakesNoBackup(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	session(t, l, 1)
	for _, tile := range must(filepath.Glob(l.path(tilesFolder, "0", "000.p", "*"))) {
		content := must(os.ReadFile(tile))
		content[0]++
		check(t, os.WriteFile(tile, content, 0o600))
	}
	if _, err := l.Backup(t.Context(), t.TempDir(), false); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestDamagedEntriesAreNeitherBackedUpNorRestored(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	session(t, l, 1)
	check(t, l.Close())
	dir := backUp(t, l, true)
	for _, folder := range []string{l.dir, dir} {
		for _, bundle := range must(filepath.Glob(filepath.Join(folder, tilesFolder, "entries", "000.p", "*"))) {
			content := must(os.ReadFile(bundle))
			content[len(content)-1]++
			check(t, os.WriteFile(bundle, content, 0o600))
		}
	}
	_, err := l.Backup(t.Context(), t.TempDir(), false)
	wantError(t, err, "does not hold the log's entries")
	check(t, lose(t, l.dir))
	wantError(t, restoreIn(t, t.TempDir(), dir, true), "does not hold the log's entries")
}

func TestAGuardThatIsBehindTheBackupConfirmsNothing(t *testing.T) {
	t.Parallel()
	old, next := t.TempDir(), t.TempDir()
	workAndLeave := func(machine string) string {
		l := must(openIn(t, machine, durable.Disk{}))
		session(t, l, 1)
		check(t, l.Close())
		dir := backUp(t, l, true)
		check(t, lose(t, l.dir))
		return dir
	}
	check(t, restoreIn(t, next, workAndLeave(old), true))
	later := workAndLeave(next)
	wantError(t, restoreIn(t, old, later, false), "cannot tell")
	check(t, restoreIn(t, old, later, true))
}
