package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger/internal/hostlog"
)

// backupMark is the content of backupFile.
type backupMark struct{ taken, source string }

func (l *Ledger) backupMark() (m backupMark, _ error) {
	body, err := readNote(l.path(backupFile), "backup")
	m.taken, m.source, _ = strings.Cut(body, "\n")
	return m, err
}

// backupError is a refusal to sign. A backup cannot know what was signed after
// it, and on another machine no guard does either.
type backupError struct{ dir, taken string }

func (e backupError) Error() string {
	return fmt.Sprintf("%s is a backup of %s, and never signs; to record sessions, use 'glassbox restore' with GLASSBOX_DATA set to a new folder", e.dir, e.taken)
}

func (backupError) Unwrap() error { return ErrFork }

func (l *Ledger) refuseBackup() error {
	mark, err := l.backupMark()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return backupError{l.dir, mark.taken}
}

// Restoration asks for a backup's log to go on in a data folder.
type Restoration struct {
	// From is what Backup made. To is missing or empty.
	From, To string
	// NothingSignedSince is the operator's word, where the fork guard has not seen
	// the backup's checkpoint. It never overrules the guard.
	NothingSignedSince bool
	// NewLog leaves the ledger behind, so that To gets only what Finish adds.
	NewLog bool
	// Finish adds whatever else belongs in To, and makes all of it durable.
	Finish func() error
}

// Restore makes a data folder that signs from a backup, if that cannot give the
// log a second history. Until it has succeeded, the folder is only a backup.
func Restore(ctx context.Context, asked Restoration) error {
	guardDir, err := guardFolder()
	if err != nil {
		return err
	}
	return explain(restore(ctx, asked, guardDir))
}

func restore(ctx context.Context, asked Restoration, guardDir string) error {
	from, err := at(asked.From, durable.Disk{})
	if err != nil {
		return err
	}
	mark, err := from.backupMark()
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is a data folder, and no backup; set GLASSBOX_DATA to it", from.dir)
	} else if err != nil {
		return err
	}
	present, err := os.ReadDir(asked.To)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if slices.ContainsFunc(present, func(e fs.DirEntry) bool { return e.Name() != "lost+found" }) {
		return fmt.Errorf("%s is not empty, and a restore replaces nothing; move it aside, or set GLASSBOX_DATA to a new folder", asked.To)
	}
	if asked.NewLog {
		if err := from.disk.MkdirAll(asked.To); err != nil {
			return err
		}
		return asked.Finish()
	}
	if err := from.load(); err != nil {
		return err
	}
	if err := from.mayGoOn(ctx, mark, guardDir, asked.NothingSignedSince); err != nil {
		return err
	}
	b := &backup{Ledger: from, ctx: ctx, to: asked.To}
	if err := b.copyBack(asked.Finish); err != nil {
		return fmt.Errorf("%w; empty %s before trying again", err, asked.To)
	}
	return nil
}

func (l *Ledger) mayGoOn(ctx context.Context, mark backupMark, guardDir string, vouched bool) error {
	// Once the copy had signed, the guard would refuse the folder that is in use.
	if source, err := OpenReadOnly(mark.source); err == nil && source.origin == l.origin && source.refuseBackup() == nil {
		return fmt.Errorf("%w: it is still in %s; move that aside first, or try the backup out with --new-log", ErrFork, source.dir)
	}
	view, err := hostlog.Read(l.path(logFolder))
	if err != nil {
		return err
	}
	signed, known, err := l.hostLog(guardDir).LastSigned(ctx)
	switch {
	case err != nil:
		return err
	case known && view.Extends(signed) != nil:
		return fmt.Errorf("%w: the backup has %d entries, which are not the %d that this machine signed; use a newer backup, or --new-log",
			ErrFork, view.Tree().N, signed.N)
	case (!known || signed.N != view.Tree().N) && !vouched:
		// A guard that is behind shows that the log went on elsewhere.
		return fmt.Errorf("%w: this machine cannot tell what was signed after %s; use --new-log or, if the old host has been stopped since before then, --moved",
			ErrFork, mark.taken)
	}
	return nil
}

// copyBack needs no locks, since nothing writes to a backup.
func (b *backup) copyBack(finish func() error) error {
	// A copy has no empty folders, and writers lock this one.
	if err := b.disk.MkdirAll(filepath.Join(b.to, streamsFolder)); err != nil {
		return err
	}
	for _, name := range []string{backupFile, filepath.Dir(originFile), keysFolder} {
		if err := b.copyAll(name); err != nil {
			return err
		}
	}
	if err := b.checkTiles(); err != nil {
		return err
	}
	if err := finish(); err != nil {
		return err
	}
	mark := filepath.Join(b.to, backupFile)
	if err := b.disk.RemoveAll(mark); err != nil {
		return err
	}
	return b.disk.SyncPath(filepath.Dir(mark))
}
