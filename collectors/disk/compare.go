//go:build linux

package disk

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/collectors/disk/internal/debugfs"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/guestwire"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// comparison walks the template and the session side by side, only where the disks have something.
type comparison struct {
	Reading
	layers
	emit func(event.Observation) error
	// left is what remains of the bounds.
	left bounds
	// digests spares hard links a second hashing.
	digests map[uint32][]byte

	scan *glassboxv1.DiskScan
	// gravest is what ended the reading, or else its first lapse.
	gravest    string
	lapses     int
	corruption *glassboxv1.Finding
	// inherited, if set, reports whether corruption at a path may be older than the session.
	inherited func(path string) bool
}

func newComparison(reading Reading, limits bounds, emit func(event.Observation) error) *comparison {
	reading.Kept = cmp.Or(reading.Kept, new(uint64))
	return &comparison{
		Reading: reading, layers: layers{listed: limits.listed}, emit: emit, left: limits,
		scan: &glassboxv1.DiskScan{Occasion: reading.Occasion, Frozen: reading.Frozen},
	}
}

// tolerate returns err only if the reading cannot go on after it.
func (c *comparison) tolerate(path string, err error) error {
	if err == nil || c.disk.Err() != nil || errors.Is(err, debugfs.ErrSpent) {
		return err
	}
	c.lapse(path, err)
	return nil
}

func (c *comparison) compare(ctx context.Context, path string, before, after *file) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if before == nil && after == nil {
		return nil
	}
	if len(path) > c.left.longestPath {
		return c.tolerate(path, fmt.Errorf("a path is longer than %d bytes", c.left.longestPath))
	}
	if err := c.report(path, before, after); err != nil {
		return err
	}
	if err := c.open(after); err != nil {
		return c.tolerate(path, err)
	}
	names, err := c.names(before, after)
	if err != nil {
		return c.tolerate(path, err)
	}
	for _, name := range names {
		at := strings.TrimSuffix(path, "/") + "/" + name
		was, errBefore := c.child(before, name)
		is, errAfter := c.child(after, name)
		if err = cmp.Or(errAfter, errBefore); err != nil {
			err = c.tolerate(at, err)
		} else {
			err = c.compare(ctx, at, was, is)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// report emits the change at one path, if there is one.
func (c *comparison) report(path string, before, after *file) error {
	f := cmp.Or(after, before)
	unread := c.examine(f)
	// Contents are compared only where nothing else tells them apart.
	if unread == nil && before.is(f.Mode&unix.S_IFMT) && before.Size == f.Size {
		unread = c.examine(before)
	}
	if err := c.tolerate(path, unread); err != nil {
		return err
	}
	change := &glassboxv1.DiskChange{
		Path: []byte(path), Mode: f.Mode, Uid: unshift(f.UID), Gid: unshift(f.GID), Size: uint64(f.Size),
		Sha256: f.digest, SymlinkTarget: []byte(f.target),
	}
	count := &c.scan.Changed
	switch {
	case before == nil:
		change.Change, count = event.Created, &c.scan.Created
	case after == nil:
		change.Change, count = event.Deleted, &c.scan.Deleted
	default:
		if change.Change, change.Differs = event.Changed, differences(before, after, unread == nil); change.Differs == nil && unread == nil {
			return nil
		}
	}
	c.left.changes--
	if c.left.pathBytes -= len(path) + len(f.target); c.left.changes < 0 || c.left.pathBytes < 0 {
		return errors.New("the disk has too many changes")
	}
	if unread != nil {
		change.Message = text(unread.Error())
	} else if after.is(unix.S_IFREG) {
		change.Kept, change.Message = c.reserve(path, after)
	}
	*count++
	kept := change.GetKept()
	err := c.emit(event.Observation{Kind: event.DiskChange, Outcome: event.Success, Detail: &glassboxv1.Detail{
		Body: &glassboxv1.Detail_DiskChange{DiskChange: change},
	}})
	if err != nil || !kept {
		return err
	}
	return c.tolerate(path, c.keep(path, after))
}

// differences leaves out times, which copying a file up may be all that changes.
func differences(before, after *file, examined bool) (differs []string) {
	switch {
	case !before.is(after.Mode & unix.S_IFMT):
		differs = append(differs, "type")
	case before.Size != after.Size, examined && (!bytes.Equal(before.digest, after.digest) || before.target != after.target):
		differs = append(differs, "content")
	}
	if before.Mode&^unix.S_IFMT != after.Mode&^unix.S_IFMT {
		differs = append(differs, "mode")
	}
	if before.UID != after.UID || before.GID != after.GID {
		differs = append(differs, "owner")
	}
	return differs
}

// unshift gives an id as the workload sees it.
func unshift(id uint32) uint32 {
	const nobody = 65534
	if id -= guestwire.IDBase; id < guestwire.IDCount {
		return id
	}
	return nobody
}
