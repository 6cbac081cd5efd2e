//go:build linux

package hostagent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// CollectSaved removes the half-made snapshots and the saved state of ended sessions
// that a crash left. It is safe beside a server, for the ledger says what is under way.
func CollectSaved(records *ledger.Ledger) error {
	ended := func(id record.StreamID) bool {
		info, err := records.Info(id)
		return err == nil && info.Closed
	}
	shelf := Snapshots{records.Dir()}
	failed := shelf.deleteEach(func(name *glassboxv1.Snapshot) bool {
		// One is written only while its session's record has an owner, so that is asked before the manifest.
		id, err := record.ParseStreamID(name.GetSessionId())
		return err == nil && (records.Parked(id) || ended(id)) && shelf.read(name) == nil
	})
	some := savedFolder(records.Dir(), record.StreamID{})
	for _, path := range []string{some.KeyFile, some.Dir} {
		entries, err := os.ReadDir(filepath.Dir(path))
		if !errors.Is(err, fs.ErrNotExist) {
			failed = errors.Join(failed, err)
		}
		for _, entry := range entries {
			if id, err := record.ParseStreamID(entry.Name()); err == nil && ended(id) {
				failed = errors.Join(failed, EraseSaved(records.Dir(), id))
			}
		}
	}
	return failed
}
