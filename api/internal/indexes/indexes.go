// Package indexes keeps the files by which long sessions open at once for
// review. They hold erasable text, and can always be made again.
//
// Each lies in a folder named for the revision of the details that it was made
// from. An erasure changes the revision and then removes the folder, so an index
// that was being made meanwhile, by any process, has nowhere to be saved.
package indexes

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
)

func folder(dataDir string, id record.StreamID) string {
	return filepath.Join(dataDir, "review", "v1", id.String())
}

// Place returns the name for a session's index, or "" if its details are past that revision.
func Place(records *ledger.Ledger, id record.StreamID, revision uint64) (string, error) {
	dir := filepath.Join(folder(records.Dir(), id), strconv.FormatUint(revision, 10))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	// An erasure may have come and gone before the folder was there.
	if now, err := records.Revision(id); err != nil || now != revision {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return filepath.Join(dir, "index"), nil
}

// Erase durably removes a session's indexes.
func Erase(dataDir string, id record.StreamID) (err error) {
	dir := folder(dataDir, id)
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// A server may be adding a file.
	for range 10 {
		if err = os.RemoveAll(dir); !errors.Is(err, syscall.ENOTEMPTY) {
			break
		}
	}
	return errors.Join(err, durable.Disk{}.SyncPath(filepath.Dir(dir)))
}
