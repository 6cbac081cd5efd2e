package review

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// alertMark is added to an event's kind.
const alertMark = 0x8000

// index is a record in columns, which the package comment describes.
type index struct {
	overview *glassboxv1.Overview
	// kept holds some rows, in order and without their processes' context.
	kept   []*glassboxv1.Row
	opener string
	kinds  []string
	texts  []byte
	events struct {
		time             []int64
		mark             []uint16
		process, program []uint32
	}
	processes struct {
		id                                []uint64
		pid, parent, first, program, exit []uint32
	}
	programs struct{ seq, name, line, replaced []uint32 }

	// totals has a row for each process. It is worked out, not stored.
	totals []total
}

// total counts a process's children, and the events of it and all its descendants.
type total struct{ children, events, alerts uint32 }

func (x *index) size() int { return len(x.events.time) }

// memory allows 256 KiB for the overview.
func (x *index) memory() int {
	return 256<<10 + 512*len(x.kept) + 18*cap(x.events.time) + 40*cap(x.processes.id) + 16*cap(x.programs.seq) + cap(x.texts)
}

func (x *index) text(offset uint32) string {
	if uint64(offset)+2 > uint64(len(x.texts)) {
		return ""
	}
	rest := x.texts[offset+2:]
	return string(rest[:min(len(rest), int(binary.LittleEndian.Uint16(x.texts[offset:])))])
}

// sum works out the totals, from the leaves up. It reports whether the processes form a forest.
func (x *index) sum() bool {
	parents := x.processes.parent
	x.totals = make([]total, len(parents))
	for seq, p := range x.events.process {
		x.totals[p].events++
		x.totals[p].alerts += uint32(x.events.mark[seq] / alertMark)
	}
	waiting := make([]int32, len(parents))
	for _, parent := range parents[1:] {
		x.totals[parent].children++
		waiting[parent]++
	}
	done := 1
	for start := range parents {
		for p := uint32(start); p != 0 && waiting[p] == 0; p = parents[p] {
			above := &x.totals[parents[p]]
			above.events += x.totals[p].events
			above.alerts += x.totals[p].alerts
			waiting[p]--
			waiting[parents[p]]--
			done++
		}
	}
	return done == len(parents)
}

// ran reports whether a process called exec for this program itself, and did not inherit it.
func (x *index) ran(process, program uint32) bool {
	return program != 0 && x.events.process[x.programs.seq[program]] == process
}

func (x *index) programName(process, program uint32) string {
	ids := x.processes.id
	if program == 0 && (ids[process] == event.AgentProcess || ids[x.processes.parent[process]] == event.AgentProcess) {
		return "Glassbox's agent"
	}
	return x.text(x.programs.name[program])
}

// actor returns the process behind an event, and what it was running.
func (x *index) actor(seq uint64) (process, program uint32) {
	process, program = x.events.process[seq], x.events.program[seq]
	// The gateway's word can overtake the guest's fork and exec.
	kind := x.kinds[x.events.mark[seq]&^alertMark]
	if slices.Contains(gatewayKinds, kind) && !x.ran(process, program) {
		program = x.processes.program[process]
	}
	return process, program
}

var gatewayKinds = []string{
	event.DNSQuery, event.NetOpen, event.NetConnection, event.HTTPRequest, event.PackageDownload, event.PackageInstall, event.SecretUse,
}

// replaced names what ran before the exec at seq. It is empty for any other event.
func (x *index) replaced(seq uint64) string {
	if program := x.events.program[seq]; uint64(x.programs.seq[program]) == seq {
		return x.text(x.programs.name[x.programs.replaced[program]])
	}
	return ""
}

var lanes = []string{"session", "process", "file", "disk", "dns", "network", "package", "secret", "limit", "vm", "trust"}

// laneOf returns a place in lanes. It goes by a kind's first part, so that most later kinds find theirs.
func laneOf(kind string) int {
	group, _, _ := strings.Cut(kind, ".")
	switch group {
	case event.Guard:
		group = "process"
	case "net", "http", "port":
		group = "network"
	case "vmm":
		group = "vm"
	case event.Gap, event.Finding, event.Erasure, "bundle", "hold", "key", "witness":
		group = "trust"
	}
	return max(slices.Index(lanes, group), 0)
}
