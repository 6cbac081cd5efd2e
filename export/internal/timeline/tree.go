package timeline

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/glassbox/glassbox/internal/event"
)

const (
	// maxProcesses bounds memory against a guest that reports no exits.
	maxProcesses = 1 << 15
	// maxExited is how many exited processes are remembered, at least.
	maxExited = 1 << 12
	// maxDepth is where indenting stops.
	maxDepth = 12
)

// program is one exec: the line that a process's actions hang under.
type program struct {
	// branch is unique among programs. It is 0 before a command's first exec.
	branch uint64
	depth  int
	name   string
	pid    uint32
	// directory is where it started, escaped.
	directory string
}

// process is a process at one moment. It is replaced, never changed, since
// lines that are held back point to it.
type process struct {
	id  uint64
	pid uint32
	// runs is its parent's program, until it has called exec itself.
	runs   program
	execed bool
	parent program
	// replaced is what it ran before its latest exec.
	replaced program
}

// tree follows the live processes, and which branches are open on the page.
type tree struct {
	live map[uint64]*process
	// exited holds the latest exits and the lot before, since a connection's end
	// is often recorded after its process's.
	exited   [2]map[uint64]*process
	programs uint64
	open     [maxDepth + 1]uint64
}

// follow applies e and returns the process that acted, if any did.
func (t *tree) follow(e Event) *process {
	actor := e.Detail.GetProcess()
	if actor == nil {
		return nil
	}
	p, known := t.live[actor.GetId()]
	if !known && (e.Source == event.SourceGateway || e.Kind == event.PackageInstall) {
		// Its fork may be yet to come, and must then find it new.
		return cmp.Or(t.exited[0][actor.GetId()], t.exited[1][actor.GetId()], &process{id: actor.GetId(), pid: actor.GetPid()})
	}
	if !known {
		p = &process{id: actor.GetId(), pid: actor.GetPid()}
		if parent := t.live[max(e.Detail.GetFork().GetParent(), e.Detail.GetExec().GetParent())]; parent != nil {
			p.runs, p.parent = parent.runs, parent.runs
		}
	}
	switch {
	case e.Kind == event.ProcessExit:
		t.exit(p)
		return p
	case e.Kind == event.ProcessExec && e.Outcome != event.Denied && e.Outcome != event.Failure:
		p = t.exec(*p, e)
	}
	if t.live == nil {
		t.live = map[uint64]*process{}
	}
	if known || len(t.live) < maxProcesses {
		t.live[p.id] = p
	}
	return p
}

func (t *tree) exit(p *process) {
	delete(t.live, p.id)
	if t.exited[0] == nil || len(t.exited[0]) == maxExited {
		t.exited = [2]map[uint64]*process{{}, t.exited[0]}
	}
	t.exited[0][p.id] = p
}

func (t *tree) exec(p process, e Event) *process {
	exec := e.Detail.GetExec()
	if p.execed {
		p.replaced = p.runs
	}
	t.programs++
	p.execed, p.pid = true, e.Detail.GetProcess().GetPid()
	p.runs = program{
		branch:    t.programs,
		depth:     min(p.parent.depth+1, maxDepth),
		name:      ProgramName(exec),
		pid:       p.pid,
		directory: shorten(fileName(exec.GetDirectory()), longest),
	}
	return &p
}

// place returns the indentation for a line of p. Where processes interleave,
// that alone would point at the wrong line above; then who names the right one.
func (t *tree) place(p *process, starts bool) (branches, who string) {
	depth := p.runs.depth
	switch {
	case starts:
		depth--
		if p.parent.branch != 0 && (t.open[p.parent.depth] != p.parent.branch || p.parent.depth == maxDepth) {
			who = fmt.Sprintf("child of %s, pid %d", p.parent.name, p.parent.pid)
		}
		t.open[depth+1] = p.runs.branch
		clear(t.open[depth+2:])
	case p.id == event.AgentProcess:
		who = "Glassbox's agent: "
	case p.runs.branch != 0 && t.open[depth] != p.runs.branch:
		who = p.name() + ": "
	}
	return strings.Repeat("│ ", depth), who
}

func (p *process) name() string {
	switch {
	case p == nil || p.runs.branch == 0:
		return "a process"
	case p.execed:
		return p.runs.name
	default:
		return "a fork of " + p.runs.name
	}
}

func base(path []byte) []byte {
	return path[bytes.LastIndexByte(path, '/')+1:]
}
