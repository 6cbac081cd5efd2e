package review

import (
	"maps"
	"slices"

	"github.com/glassbox/glassbox/export/internal/timeline"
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
	// found is the reading of a disk that is under way.
	found timeline.Changes
	// readings holds the latest of each volume, and under "" the session's own disk.
	readings map[string]reading
	// current says that the reading of that disk is whole, and no later change is known.
	current, final bool
}

type reading struct {
	sums     []timeline.Sum
	unlisted uint64
}

func (c *changes) add(e timeline.Event) {
	switch change, scan := e.Detail.GetDiskChange(), e.Detail.GetDiskScan(); {
	case c.guest.AddAction(e):
		c.current = c.current && c.final
	case change != nil:
		c.found.AddDisk(e.Seq, change)
	case scan != nil:
		volume := shown(scan.GetVolume())
		if _, known := c.readings[volume]; known || volume == "" || len(c.readings) < maxDisks {
			if c.readings == nil {
				c.readings = map[string]reading{}
			}
			c.readings[volume] = listed(&c.found)
		}
		if c.found = (timeline.Changes{}); volume == "" {
			c.current, c.final = scan.GetMessage() == "", scan.GetOccasion() == "close"
		}
	}
}

func listed(c *timeline.Changes) reading {
	sums, unlisted := c.List(changeLines)
	for i := range sums {
		if sums[i].Text = clip(sums[i].Text); len(sums[i].Path) > longestText {
			sums[i].Path = nil
		}
	}
	return reading{sums, unlisted}
}

// message takes the host's word where it can. Only the guest can say who made a change.
func (c *changes) message(x *index) (m *glassboxv1.Tally, fromDisk bool) {
	var readings []reading
	if c.current {
		for _, volume := range slices.Sorted(maps.Keys(c.readings)) {
			readings = append(readings, c.readings[volume])
		}
	} else {
		readings = append(readings, listed(&c.guest))
	}
	m = &glassboxv1.Tally{}
	for _, r := range readings {
		m.More += r.unlisted
		for _, sum := range r.sums {
			item := &glassboxv1.TallyItem{Text: sum.Text, Count: sum.Count, Seq: sum.Seq}
			if seq, found := c.guest.Last(sum.Path); found && sum.Path != nil && x.events.process[seq] != 0 {
				item.Note, item.Process = "last "+x.credit(seq), x.processes.id[x.events.process[seq]]
			}
			m.Items = append(m.Items, item)
		}
	}
	return m, c.current
}
