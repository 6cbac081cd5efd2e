package review

import (
	"fmt"
	"maps"
	"slices"

	"github.com/glassbox/glassbox/export/internal/timeline"
	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	// changeLines is how many lines each sort of change gets, on each disk.
	changeLines = 40
	maxDisks    = 16
)

// changes holds both accounts of what changed.
type changes struct {
	guest timeline.Changes
	// found is the reading of a disk that is under way, and uploaded its part that is a caller's doing.
	found, uploaded timeline.Changes
	uploads         uploads
	// The events of each account that lack their details.
	guestAbsent, diskAbsent tally
	// readings holds the latest of each volume, and under "" the session's own disk.
	readings map[string]reading
	// current says that the reading of that disk is whole, and no later change is known.
	current, final bool
}

type reading struct{ changed, uploaded listing }

type listing struct {
	sums     []timeline.Sum
	unlisted uint64
}

func (c *changes) add(e timeline.Event, like key) {
	switch change, scan := e.Detail.GetDiskChange(), e.Detail.GetDiskScan(); {
	case e.Detail == nil:
		c.addAbsent(e, like)
	case c.guest.AddAction(e):
		c.current = c.current && c.final
	case e.Kind == event.FileUpload && happened(e):
		c.uploads.add(e.Seq, e.Detail.GetTransfer())
	case change != nil && c.asUploaded(change):
		c.uploaded.AddDisk(e.Seq, change)
	case change != nil:
		c.found.AddDisk(e.Seq, change)
	case scan != nil:
		volume := shown(scan.GetVolume())
		if c.endReading(volume); volume == "" {
			c.current, c.final = scan.GetMessage() == "", scan.GetOccasion() == "close"
		}
	}
}

func (c *changes) addAbsent(e timeline.Event, like key) {
	switch e.Kind {
	case event.DiskChange:
		c.diskAbsent.add(like, e, 1)
	case event.DiskScan:
		// It may be of any disk, and may have failed.
		c.endReading(fmt.Sprint("\xff", e.Seq))
		c.current = c.current && c.final
	case event.FileCreate, event.FileWrite, event.FileTruncate, event.FileDelete, event.FileRename, event.FileLink, event.FileChmod, event.FileChown:
		if happened(e) {
			c.guestAbsent.add(like, e, 1)
			c.current = c.current && c.final
		}
	}
}

// asUploaded needs both accounts to agree: the guest's also tells of a new owner.
func (c *changes) asUploaded(change *glassboxv1.DiskChange) bool {
	uploaded, same := c.uploads.match(change)
	touched, found := c.guest.Last(change.GetPath())
	return same && (!found || touched < uploaded)
}

func (c *changes) endReading(volume string) {
	if _, known := c.readings[volume]; known || volume == "" || len(c.readings) < maxDisks {
		if c.readings == nil {
			c.readings = map[string]reading{}
		}
		c.readings[volume] = reading{listed(&c.found), listed(&c.uploaded)}
	}
	c.found, c.uploaded = timeline.Changes{}, timeline.Changes{}
}

func listed(c *timeline.Changes) listing {
	sums, unlisted := c.List(changeLines)
	for i := range sums {
		if sums[i].Text = clip(sums[i].Text); len(sums[i].Path) > longestText {
			sums[i].Path = nil
		}
	}
	return listing{sums, unlisted}
}

// message takes the host's word where it can.
func (c *changes) message(x *index) (changed, uploaded *glassboxv1.Tally, fromDisk bool) {
	changed, uploaded = &glassboxv1.Tally{}, &glassboxv1.Tally{}
	if c.current {
		for _, volume := range slices.Sorted(maps.Keys(c.readings)) {
			changed = merged(changed, c.credited(x, c.readings[volume].changed))
			uploaded = merged(uploaded, c.credited(x, c.readings[volume].uploaded))
		}
	} else {
		changed = merged(c.credited(x, listed(&c.guest)), c.guestAbsent.message(x, false))
	}
	return merged(changed, c.diskAbsent.message(x, false)), uploaded, c.current
}

// credited says who made each change, which only the guest can.
func (c *changes) credited(x *index, l listing) *glassboxv1.Tally {
	m := &glassboxv1.Tally{More: l.unlisted}
	for _, sum := range l.sums {
		item := &glassboxv1.TallyItem{Text: sum.Text, Count: sum.Count, Seq: sum.Seq}
		if seq, found := c.guest.Last(sum.Path); found && sum.Path != nil && x.events.process[seq] != 0 {
			item.Note, item.Process = "last "+x.credit(seq), x.processes.id[x.events.process[seq]]
		}
		m.Items = append(m.Items, item)
	}
	return m
}
