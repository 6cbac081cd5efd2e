package keyring

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/ledger/internal/store"
	"github.com/glassbox/glassbox/ledger/verify"
)

const (
	statementsFile  = "rotations"
	statementsMagic = "glassbox rotations 1\n"
	// unrecordedFile exists while the host's stream may lack a rotation.
	unrecordedFile = "unrecorded"
)

// Prepare stores the key that is to sign next, in place of any other.
func (r *Ring) Prepare(next *Key) error {
	keys, err := r.Settle()
	if err != nil {
		return err
	}
	// Two keys with one id could not be told apart in a checkpoint.
	id := fmt.Sprintf("%s+%08x+", next.Name(), next.KeyHash())
	if slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, id) }) {
		return fmt.Errorf("the key %08x has signed for this log before; make a new key, or a new version of it", next.KeyHash())
	}
	return r.Disk.WriteFile(r.path(nextFile), next.stored)
}

// Prepared returns the key that Prepare stored.
func (r *Ring) Prepared() (*Key, error) {
	if _, err := r.Settle(); err != nil {
		return nil, err
	}
	next, err := r.read(nextFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("no key is prepared; run 'glassbox key prepare' first")
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w; prepare another", r.path(nextFile), err)
	}
	return next, nil
}

// RefusePrepared keeps a key that others may have been given from being replaced unasked.
func (r *Ring) RefusePrepared() error {
	if _, err := r.Prepared(); err != nil {
		return nil //nolint:nilerr // There is none, or none that could sign.
	}
	return errors.New("a key is prepared already; use it with 'glassbox key rotate --prepared', after 'glassbox key prepare' if you want another")
}

// Rotate passes the log, which has the given tree, from old to next. Old is nil
// if it is lost. The write of the public keys decides: before it nothing has
// changed, and after it Settle does the rest.
func (r *Ring) Rotate(old, next *Key, tree tlog.Tree) (verify.Rotation, error) {
	keys, err := r.Settle()
	if err != nil {
		return verify.Rotation{}, err
	}
	earlier, err := r.Rotations()
	if err != nil {
		return verify.Rotation{}, err
	}
	if err := r.Prepare(next); err != nil {
		return verify.Rotation{}, err
	}
	rotation, err := r.state(keys[len(keys)-1], old, next, tree)
	if err != nil {
		return rotation, err
	}
	statements := statementsMagic
	for _, each := range append(earlier, rotation) {
		statements += each.Statement()
	}
	if err := r.Disk.WriteFile(r.path(statementsFile), []byte(statements)); err != nil {
		return rotation, err
	}
	if err := r.Disk.WriteFile(r.path(unrecordedFile), []byte("glassbox unrecorded 1\n")); err != nil {
		return rotation, err
	}
	if err := r.writePublic(append(keys, next.Public)); err != nil {
		return rotation, err
	}
	_, err = r.Settle()
	return rotation, err
}

// state signs a statement, and reads it back as an auditor would.
func (r *Ring) state(from string, old, next *Key, tree tlog.Tree) (verify.Rotation, error) {
	label, signers := "lost", []note.Signer{next}
	if old != nil {
		label, signers = "old", []note.Signer{old, next}
	}
	statement, err := note.Sign(&note.Note{Text: fmt.Sprintf("glassbox key rotation 1\n%s %s\nnew %s\nsize %d\nroot %s\ntime %s\n",
		label, from, next.Public, tree.N, tree.Hash, time.Now().UTC().Format(time.RFC3339))}, signers...)
	if err != nil {
		return verify.Rotation{}, err
	}
	read, err := verify.ParseRotations(statement)
	if err != nil {
		return verify.Rotation{}, err
	}
	return read[0], nil
}

// Settle finishes a rotation that was decided, and returns the public keys.
func (r *Ring) Settle() ([]string, error) {
	keys, err := r.Public()
	if err != nil {
		return nil, err
	}
	next, err := r.read(nextFile)
	if err != nil || next.Public != keys[len(keys)-1] {
		return keys, nil // Current reports a key that it cannot find.
	}
	// Whoever decided may have died before that was durable, or seen its fsync fail.
	if err := r.writePublic(keys); err != nil {
		return nil, err
	}
	r.current.Store(nil)
	// A write that was interrupted may have left a copy of a key.
	files, err := os.ReadDir(r.Dir)
	for _, f := range files {
		if name := f.Name(); err == nil && (name == pemFile || strings.HasPrefix(name, "."+pemFile+".") || strings.HasPrefix(name, "."+nextFile+".")) {
			err = r.destroy(name)
		}
	}
	if err := errors.Join(err, r.Disk.RemoveAll(r.path(kmsFile))); err != nil {
		return nil, err
	}
	return keys, r.Disk.Rename(r.path(nextFile), r.path(homeOf(next)))
}

// destroy overwrites a file before it removes it. A link, or one that is
// mounted or shared read-only, is only removed.
func (r *Ring) destroy(name string) error {
	info, err := os.Lstat(r.path(name))
	if err == nil && info.Mode().IsRegular() {
		_ = os.Chmod(r.path(name), 0o600) // Opening it tells whether that worked.
		if f, err := os.OpenFile(r.path(name), os.O_WRONLY, 0); err == nil {
			if err = r.Disk.WriteAt(f, make([]byte, info.Size()), 0); err == nil {
				err = r.Disk.Sync(f)
			}
			if err := errors.Join(err, f.Close()); err != nil {
				return err
			}
		}
	}
	return r.Disk.RemoveAll(r.path(name))
}

// Rotations returns those that were decided, oldest first. It needs no lock.
func (r *Ring) Rotations() ([]verify.Rotation, error) {
	// A statement is stored before its key is, so the keys are read first.
	keys, err := r.Public()
	if err != nil || len(keys) == 1 {
		return nil, err
	}
	file, err := os.ReadFile(r.path(statementsFile))
	if err != nil {
		return nil, fmt.Errorf("%w; restore it from a backup", err)
	}
	all, err := verify.ParseRotations(file)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w; restore it from a backup", store.ErrDamaged, r.path(statementsFile), err)
	}
	return slices.DeleteFunc(all, func(each verify.Rotation) bool { return !slices.Contains(keys, each.New().String()) }), nil
}

// Unrecorded says whether the host's stream may lack a rotation. It needs no lock.
func (r *Ring) Unrecorded() bool {
	_, err := os.Stat(r.path(unrecordedFile))
	return err == nil
}

// Recorded undoes Unrecorded. The caller keeps any rotation from beginning.
func (r *Ring) Recorded() error { return r.Disk.RemoveAll(r.path(unrecordedFile)) }
