package timeline

import (
	"bytes"
	"fmt"

	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Sum is a line of a summary, for views that have their own layout.
type Sum struct {
	Text, Note string
	Count      uint64
	// Seq is one of the events that it stands for.
	Seq uint64
	// Path is set, and not escaped, if the line is about a single path.
	Path []byte
}

// Contacts sums up connections by destination, in bounded memory. The zero value is ready.
type Contacts struct{ network network }

// Add takes any event.
func (c *Contacts) Add(e Event) {
	if connection := e.Detail.GetConnection(); connection != nil {
		if c.network.contacts == nil {
			c.network = newSummary().network
		}
		c.network.addConnection(e, connection)
	}
}

// List names the destinations that were sent the most, and sums up the rest in a last line.
func (c *Contacts) List(most int) (sums []Sum) {
	for _, to := range c.network.ranked(most) {
		sums = append(sums, Sum{Text: to.name, Note: to.note(), Count: to.ended + to.unended, Seq: to.seq})
	}
	return sums
}

// Changes works out the net effect on files, in bounded memory. The zero value is ready.
type Changes struct{ changes changes }

// AddAction takes any event, and reports whether it was the workload changing a file.
func (c *Changes) AddAction(e Event) bool {
	action, happened := e.Detail.GetFile(), e.Outcome == event.Success || e.Outcome == event.Attempt
	if action == nil || !happened || e.Kind == event.FileRead || e.Detail.GetProcess().GetId() == event.AgentProcess {
		return false
	}
	c.changes.seq = e.Seq
	c.changes.add(e.Kind, action)
	return true
}

// AddDisk takes what the host read from a disk.
func (c *Changes) AddDisk(seq uint64, change *glassboxv1.DiskChange) {
	c.changes.seq = seq
	switch n := c.changes.find(&glassboxv1.File{Path: change.GetPath()}); change.GetChange() {
	case event.Created:
		n.state = created
	case event.Deleted:
		n.state = deleted
	default:
		n.state = modified
	}
}

// Last returns the last event that named a path.
func (c *Changes) Last(path []byte) (seq uint64, found bool) {
	n := &c.changes.root
	for name := range bytes.SplitSeq(bytes.TrimPrefix(path, []byte("/")), []byte("/")) {
		if n = n.children[string(name)]; n == nil {
			return 0, false
		}
	}
	return n.seq, n.state != untouched
}

// List gives each sort of change some lines, in which a folder may stand for
// what it holds. unlisted counts the events that no line covers.
func (c *Changes) List(lines int) (sums []Sum, unlisted uint64) {
	verbs := [...]string{created: "created", modified: "modified", deleted: "deleted", temporary: "created, then deleted"}
	for _, wanted := range []state{modified, deleted, created, temporary} {
		for _, e := range c.changes.entries(wanted, lines) {
			sum := Sum{Text: verbs[wanted] + " " + escape.Word(e.path), Count: 1, Seq: e.first, Path: e.path}
			if e.matches > 1 {
				sum = Sum{Text: fmt.Sprintf("%s %d paths in %s", verbs[wanted], e.matches, escape.Word(append(e.path, '/'))), Count: uint64(e.matches), Seq: e.first}
			}
			sums = append(sums, sum)
		}
	}
	return sums, uint64(c.changes.bytecode + c.changes.untracked)
}
