package review

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/glassbox/glassbox/export/internal/siem"
	"github.com/glassbox/glassbox/export/internal/timeline"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	maxEvents    = 1 << 24
	maxProcesses = 1 << 22
	// Past maxKinds, new kinds share a nameless one, which no filter by kind picks.
	maxKinds = 4096
	// maxShared is how many texts are looked for before another is stored.
	maxShared = 1 << 14
	// Past maxLineBytes, command lines are left in the record and read from there.
	maxLineBytes = 2 << 20
	// keptRows is how many alerts, and other rows of each lane, the index holds whole.
	// Rare ones lie far apart, and a page of them would cost a seek for each.
	keptRows = 300
)

var errTooLong = errors.New("`glassbox events` shows the rest")

// builder extends an index. It only appends, except in the table of processes,
// so a snapshot can share the rest.
type builder struct {
	index
	summary summary

	kindRows    map[string]uint16
	processRows map[uint64]uint32
	shared      map[string]uint32
	lineBytes   int
	// keptOf counts the kept rows of each lane, and under "" the alerts.
	keptOf map[string]int
	// top leads from a process towards the root of its tree, by short cuts.
	top []uint32
}

func newBuilder(id record.StreamID, tenant string) *builder {
	b := &builder{
		summary:  newSummary(id, tenant),
		kindRows: map[string]uint16{}, processRows: map[uint64]uint32{}, shared: map[string]uint32{}, keptOf: map[string]int{},
	}
	// Known kinds come first, so that no flood of others can crowd them out.
	for _, kind := range append([]string{""}, timeline.Kinds()...) {
		b.kind(kind)
	}
	b.store("")
	b.process(0, 0)
	b.addProgram(0, 0, 0, 0)
	return b
}

// read adds the events that are new. An error says why it stopped short.
func (b *builder) read(ctx context.Context, events Source) error {
	for e, err := range events(ctx, uint64(b.size())) {
		switch {
		case err != nil:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case e.Seq != uint64(b.size()):
			return fmt.Errorf("event %d stands in the place of event %d", e.Seq, b.size())
		case b.size() == maxEvents:
			return fmt.Errorf("it has more than the %d events that can be reviewed; %w", maxEvents, errTooLong)
		case len(b.top) >= maxProcesses:
			return fmt.Errorf("it has more than the %d processes that can be reviewed; %w", maxProcesses, errTooLong)
		}
		b.add(decoded(e))
	}
	return nil
}

func decoded(e record.Event) timeline.Event {
	detail, state := siem.Decode(e)
	return timeline.Event{
		Session: e.Stream, Seq: e.Seq, Time: e.Time,
		Kind: e.Kind, Source: e.Source, Outcome: e.Outcome,
		Detail: detail, Absent: state,
	}
}

func (b *builder) add(e timeline.Event) {
	if e.Seq == 0 {
		b.opener = clip(timeline.Identity(e.Detail.GetSessionOpen().GetCaller()))
	}
	words := timeline.Describe(e, b.opener, "")
	mark := b.kind(e.Kind)
	if words.Alert {
		mark |= alertMark
	}
	p := b.process(e.Detail.GetProcess().GetId(), uint32(e.Seq))
	// The last nanosecond is left free, for a period to end after any event.
	b.events.time = append(b.events.time, min(e.Time.UnixNano(), math.MaxInt64-1))
	b.events.mark = append(b.events.mark, mark)
	b.events.process = append(b.events.process, p)
	if p != 0 {
		b.follow(p, e)
	}
	program := b.processes.program[p]
	b.events.program = append(b.events.program, program)
	b.summary.add(e, words, b.programs.name[program])
	// The start of a record is cheap to read.
	if e.Seq >= ledgerReach {
		b.keep(e, words.Alert)
	}
}

func (b *builder) keep(e timeline.Event, alert bool) {
	var group string
	if !alert {
		group = lanes[laneOf(e.Kind)]
	}
	if b.keptOf[group] < keptRows {
		b.keptOf[group]++
		b.kept = append(b.kept, worded(e, b.opener, b.replaced(e.Seq)))
	}
}

// follow applies an event to the process that acted.
func (b *builder) follow(p uint32, e timeline.Event) {
	table := &b.processes
	if pid := e.Detail.GetProcess().GetPid(); pid != 0 {
		table.pid[p] = pid
	}
	switch exec := e.Detail.GetExec(); {
	case e.Kind == event.ProcessFork:
		b.adopt(p, e.Detail.GetFork().GetParent(), e.Seq)
	case e.Kind == event.ProcessExit && e.Detail.GetExit() != nil:
		table.exit[p] = b.store(timeline.Ending(e.Detail.GetExit()))
	case e.Kind == event.ProcessExec && exec != nil:
		if b.adopt(p, exec.GetParent(), e.Seq); !happened(e) {
			return
		}
		var line, replaced uint32
		if b.ran(p, table.program[p]) {
			replaced = table.program[p]
		}
		if before := len(b.texts); b.lineBytes < maxLineBytes {
			line = b.storeSharing(commandLine(exec), maxShared/2) // The other half is for names.
			b.lineBytes += len(b.texts) - before
		}
		table.program[p] = b.addProgram(uint32(e.Seq), b.store(timeline.ProgramName(exec)), line, replaced)
	}
}

func happened(e timeline.Event) bool { return e.Outcome != event.Denied && e.Outcome != event.Failure }

func commandLine(exec *glassboxv1.Exec) string { return clip(timeline.CommandLine(exec.GetArgv())) }

// adopt gives a process its parent, unless it has one or would be its own ancestor.
// A parent that is new began before the record did, as in a fork of a session.
func (b *builder) adopt(p uint32, parentID, seq uint64) {
	if b.processes.parent[p] != 0 || parentID == 0 {
		return
	}
	parent := b.process(parentID, uint32(seq))
	root := parent
	for b.top[root] != root {
		b.top[root] = b.top[b.top[root]]
		root = b.top[root]
	}
	if root == p {
		return
	}
	b.processes.parent[p], b.top[p] = parent, root
	if b.processes.program[p] == 0 {
		b.processes.program[p] = b.processes.program[parent]
	}
}

// process returns the row of a process, which it adds if it is new.
func (b *builder) process(id uint64, seq uint32) uint32 {
	row, known := b.processRows[id]
	if !known {
		t := &b.processes
		row = uint32(len(t.id))
		b.processRows[id], b.top = row, append(b.top, row)
		t.id, t.first = append(t.id, id), append(t.first, seq)
		t.pid, t.parent, t.program, t.exit = append(t.pid, 0), append(t.parent, 0), append(t.program, 0), append(t.exit, 0)
	}
	return row
}

func (b *builder) addProgram(seq, name, line, replaced uint32) uint32 {
	t := &b.programs
	t.seq, t.name, t.line, t.replaced = append(t.seq, seq), append(t.name, name), append(t.line, line), append(t.replaced, replaced)
	return uint32(len(t.seq) - 1)
}

func (b *builder) kind(name string) uint16 {
	row, known := b.kindRows[name]
	if !known && len(b.kinds) < maxKinds {
		row = uint16(len(b.kinds))
		b.kindRows[name], b.kinds = row, append(b.kinds, shown(name))
	}
	return row
}

// store returns the offset of a text, which must be short.
func (b *builder) store(text string) uint32 { return b.storeSharing(text, maxShared) }

func (b *builder) storeSharing(text string, room int) uint32 {
	offset, known := b.shared[text]
	if !known {
		offset = uint32(len(b.texts))
		b.texts = append(binary.LittleEndian.AppendUint16(b.texts, uint16(len(text))), text...)
		if len(b.shared) < room {
			b.shared[text] = offset
		}
	}
	return offset
}

// memory allows for a snapshot, and for each event adding to the summary until that is full.
func (b *builder) memory() int {
	return b.index.memory() + 64*len(b.top) + min(256*b.size(), 48<<20)
}

// snapshot returns an index that later events leave alone.
func (b *builder) snapshot() *index {
	x := b.index
	t := &x.processes
	t.pid, t.parent, t.program, t.exit = slices.Clone(t.pid), slices.Clone(t.parent), slices.Clone(t.program), slices.Clone(t.exit)
	x.sum()
	x.overview = b.summary.overview(&x)
	return &x
}
