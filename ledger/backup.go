package ledger

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/hostlog"
	"github.com/glassbox/glassbox/ledger/internal/store"
)

const (
	// backupFile marks a folder as a backup, and says when and where it was taken.
	backupFile     = "ledger/backup"
	tilesFolder    = logFolder + "/tile"
	checkpointFile = logFolder + "/checkpoint"
)

// Backup copies the ledger, as of one checkpoint, into the empty folder dir, and
// returns that checkpoint's size. Sessions go on meanwhile; erasures and changes
// of holds wait. The copy opens read-only, and Open refuses it with ErrFork. It
// has a private key only if asked. The caller syncs it.
func (l *Ledger) Backup(ctx context.Context, dir string, privateKey bool) (uint64, error) {
	b := &backup{Ledger: l, ctx: ctx, to: dir, locks: map[string]*os.File{}}
	defer func() {
		for _, lock := range b.locks {
			durable.Release(lock)
		}
	}()
	if err := b.mark(); err != nil {
		return 0, err
	}
	// What is known of older checkpoints comes before the newest.
	// A backup has no saved machines, so in it no session is parked.
	late := []string{parkedFolder, backupFile, logFolder, streamsFolder, openFolder, tenantsFolder, hostFile, hintsFile}
	if err := b.copyAll(filepath.Dir(originFile), late...); err != nil {
		return 0, err
	}
	size, err := b.fixCheckpoint(privateKey)
	if err != nil {
		return 0, err
	}
	// A partial tile goes only once its full one exists, which a second pass finds.
	for _, name := range []string{tilesFolder, tilesFolder, tenantsFolder, hostFile, hintsFile} {
		if err := b.copyAll(name); err != nil {
			return 0, err
		}
	}
	if err := b.copyStreams(size); err != nil {
		return 0, err
	}
	return size, b.checkTiles()
}

// backup is one copy of a ledger, to a backup or from one.
type backup struct {
	*Ledger
	ctx context.Context
	to  string
	// locks are the tenants' privacy locks. Without them a detail could be copied
	// as erased, with the record of that beyond the checkpoint.
	locks map[string]*os.File
}

func (b *backup) mark() error {
	mark, err := b.backupMark() // A copy of a backup is as old as that.
	if err != nil {
		mark = backupMark{time.Now().UTC().Format(time.RFC3339), b.dir}
	}
	return b.write(backupFile, fmt.Appendf(nil, "glassbox backup 1\n%s\n%s\n", mark.taken, mark.source))
}

// fixCheckpoint copies the checkpoint and the keys, at a moment when no tenant
// can erase and every logged seal knows its place.
func (b *backup) fixCheckpoint(privateKey bool) (uint64, error) {
	for {
		log, err := durable.LockPath(b.ctx, b.path(logFolder))
		if err != nil {
			return 0, err
		}
		view, errLog := hostlog.Read(b.path(logFolder))
		keys, errKeys := b.ring.Files(privateKey)
		tenants, errTenants := b.namesIn(tenantsFolder)
		durable.Release(log)
		if err := errors.Join(errLog, errKeys, errTenants); err != nil {
			return 0, err
		}
		if slices.ContainsFunc(tenants, func(name string) bool { return b.locks[name] == nil }) {
			if err := b.lock(tenants); err != nil {
				return 0, err
			}
			continue
		}
		for name, content := range keys {
			err = errors.Join(err, b.write(filepath.Join(keysFolder, name), content))
		}
		return uint64(view.Tree().N), errors.Join(err, b.write(checkpointFile, view.Checkpoint))
	}
}

// lock takes all the locks afresh and in order, so that two backups cannot wait for each other.
func (b *backup) lock(tenants []string) error {
	for name, lock := range b.locks {
		durable.Release(lock)
		delete(b.locks, name)
	}
	for _, name := range tenants {
		if err := os.MkdirAll(b.path(privacyFolder, name), 0o700); err != nil {
			return err
		}
		lock, err := durable.LockPath(b.ctx, b.path(privacyFolder, name))
		if err != nil {
			return err
		}
		b.locks[name] = lock
	}
	return nil
}

// copyStreams looks twice, since a tenant's stream may come to list a session
// that began after the first look.
func (b *backup) copyStreams(logSize uint64) error {
	copied := map[string]bool{}
	for range 2 {
		names, err := b.namesIn(streamsFolder)
		for _, name := range names {
			if err == nil && !copied[name] {
				copied[name], err = b.copyStream(name, logSize)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// copyStream leaves out a stream that is only being made.
func (b *backup) copyStream(name string, logSize uint64) (done bool, _ error) {
	if exists, err := store.Exists(b.path(streamsFolder, name)); !exists {
		return false, err
	}
	// The claim never counts more than the files that are copied after it.
	claim := filepath.Join(openFolder, name)
	mark, err := os.ReadFile(b.path(claim))
	live := err == nil
	if !live && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	copied := filepath.Join(b.to, streamsFolder, name)
	cut, err := store.Copy(b.path(streamsFolder, name), copied, logSize, b.copyFile)
	if err != nil {
		return false, err
	}
	if cut && !live {
		// A session that closed after the checkpoint was live at it.
		if seals, err := store.OpenSeals(copied); err == nil {
			live, mark = seals.Last.Final, store.EncodeMark(chain.Position{})
			seals.Close()
		}
	}
	if !live {
		return true, nil
	}
	return true, b.write(claim, mark)
}

// checkTiles keeps a damaged log from passing for a good backup.
func (b *backup) checkTiles() error {
	view, err := hostlog.Read(filepath.Join(b.to, logFolder))
	if err == nil {
		err = view.CheckTiles(b.ctx)
	}
	if err != nil && b.ctx.Err() == nil {
		return fmt.Errorf("%w: the tiles in %s do not match its checkpoint: %w; keep the older backups", ErrDamaged, b.path(logFolder), err)
	}
	return err
}

// copyAll copies a file, or a folder without its temporary files. It leaves out
// what is gone, and what is copied already.
func (b *backup) copyAll(name string, except ...string) error {
	info, err := os.Stat(b.path(name))
	switch {
	case errors.Is(err, fs.ErrNotExist) || slices.Contains(except, name):
		return nil
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return b.copyFile(b.path(name), filepath.Join(b.to, name))
	case !info.IsDir():
		return nil
	}
	children, err := b.namesIn(name)
	for _, child := range children {
		if err == nil {
			err = b.copyAll(filepath.Join(name, child), except...)
		}
	}
	return err
}

func (b *backup) copyFile(from, to string) error {
	if err := b.ctx.Err(); err != nil {
		return err
	}
	source, err := os.Open(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	copied, err := createNew(to)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	// The file may grow as fast as it is read.
	_, err = io.Copy(copied, io.LimitReader(source, info.Size()))
	return errors.Join(err, copied.Close())
}

func (b *backup) write(name string, content []byte) error {
	f, err := createNew(filepath.Join(b.to, name))
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Close())
}

func createNew(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}
