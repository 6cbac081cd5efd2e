package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/record"
)

// CheckStreams reads each stream in dir against its own seals, and returns a
// fault for each that is damaged, or that is missing though the host or a tenant
// names it. It is for a copy: nothing may be writing there.
func CheckStreams(ctx context.Context, dir string) (faults []error, _ error) {
	l, err := OpenReadOnly(dir)
	if err != nil {
		return nil, err
	}
	folders, errFolders := l.namesIn(streamsFolder)
	tenants, errTenants := l.namesIn(tenantsFolder)
	if err := errors.Join(errFolders, errTenants); err != nil {
		return nil, err
	}
	var queue []record.StreamID
	seen := map[record.StreamID]bool{}
	expect := func(id record.StreamID) {
		if !seen[id] {
			seen[id], queue = true, append(queue, id)
		}
	}
	notes := []string{hostFile}
	for _, name := range tenants {
		notes = append(notes, filepath.Join(tenantsFolder, name))
	}
	for _, note := range notes {
		if id, err := readID(l.path(note)); err == nil {
			expect(id)
		} else if !errors.Is(err, fs.ErrNotExist) {
			faults = append(faults, err)
		}
	}
	for _, name := range folders {
		if id, err := record.ParseStreamID(name); err == nil {
			expect(id)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for e, err := range l.Events(queue[0], 0) {
			switch {
			case ctx.Err() != nil:
				return nil, ctx.Err()
			case errors.Is(err, ErrNotFound):
				faults = append(faults, fmt.Errorf("stream %s is missing", queue[0]))
			case err != nil:
				faults = append(faults, fmt.Errorf("stream %s: %w", queue[0], err))
			case e.Kind == event.SessionListed && len(e.Ref) >= len(record.StreamID{}):
				expect(record.StreamID([]byte(e.Ref)))
			}
		}
	}
	return faults, nil
}
