//go:build linux

package templates

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

var disk durable.Disk

// discard takes a folder off the shelf in one step, and then removes it.
func (s Shelf) discard(dir string) error {
	doomed := s.path(trashFolder, rand.Text())
	if err := disk.MkdirAll(s.path(trashFolder)); err != nil {
		return err
	}
	if err := disk.Rename(dir, doomed); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return disk.RemoveAll(doomed)
}

func (s Shelf) remove(tenant string, version *glassboxv1.TemplateVersion) error {
	if s.Forget != nil && !version.GetDamaged() {
		_ = s.Forget(s.imageDir(tenant, version)) // A damaged image must go too, and the cache evicts what is left.
	}
	return s.discard(s.folder(tenant, version))
}

// Collect removes what processes that died left half made or half deleted.
func (s Shelf) Collect() error {
	tenants, err := names(s.path())
	for _, tenant := range tenants {
		err = errors.Join(err, s.collectIfIdle(tenant))
	}
	return errors.Join(err, s.removeIn(trashFolder, ""))
}

func (s Shelf) collectIfIdle(tenant string) error {
	lock, err := os.Open(s.path(tenant))
	if err != nil {
		return err
	}
	defer durable.Release(lock)
	if idle, err := durable.TryLock(lock); !idle {
		return err
	}
	return s.removeIn(tenant, draftPrefix)
}

func (s Shelf) removeIn(folder, prefix string) error {
	entries, err := os.ReadDir(s.path(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			err = errors.Join(err, disk.RemoveAll(s.path(folder, entry.Name())))
		}
	}
	return err
}

// Sweep removes each of a tenant's versions whose template.create event, in
// stream, has been erased, and each name of which no such event is left.
func (s Shelf) Sweep(records *ledger.Ledger, tenant string, stream record.StreamID) error {
	if !validName.MatchString(tenant) {
		return nil
	}
	// These come first: what is on the shelf already has its event.
	templates, unnamed := names(s.path(tenant))
	versions, unlisted := s.list(tenant)
	if err := errors.Join(unnamed, unlisted); err != nil || len(templates) == 0 {
		return errors.Join(err, s.Collect())
	}
	kept := map[string][]*glassboxv1.TemplateAction{}
	for e, err := range records.Events(stream, 0) {
		if err != nil {
			return err
		}
		var detail glassboxv1.Detail
		if e.Kind == event.TemplateCreate && e.State == record.Present && proto.Unmarshal(e.Detail, &detail) == nil {
			made := detail.GetTemplate()
			kept[made.GetName()] = append(kept[made.GetName()], made)
		}
	}
	var failed error
	for _, version := range versions {
		// A crash can leave an event whose number was given again. A damaged version has no digest.
		if !slices.ContainsFunc(kept[version.GetName()], func(made *glassboxv1.TemplateAction) bool {
			return made.GetVersion() == version.GetVersion() && (version.GetDigest() == "" || made.GetDigest() == version.GetDigest())
		}) {
			failed = errors.Join(failed, s.remove(tenant, version))
		}
	}
	for _, name := range templates {
		// A version may have been made meanwhile.
		if left, err := s.numbers(tenant, name); len(kept[name]) == 0 && err == nil && len(left) == 0 {
			failed = errors.Join(failed, s.discard(s.path(tenant, name)))
		}
	}
	return errors.Join(failed, s.Collect())
}
