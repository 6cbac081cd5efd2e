package timeline

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	// maxListed is how many lines a group may have before it becomes a count.
	maxListed = 4
	maxGroups = 256
	// bytecodeArea is the area of Python's caches, wherever they are.
	bytecodeArea = "__pycache__"
)

// run holds back consecutive routine file events, so as to fold the crowded
// places. It groups them by process and by area of the file system, so that one
// write to /etc keeps its own line amid thousands to /tmp.
type run struct {
	groups    map[groupKey]*group
	exchanges map[exchangeKey]*exchanges
	events    int
	// requested holds the top-level folders that callers have asked to change.
	// It outlasts the run, since the guest's events come later than the host's.
	requested map[string]bool
}

type groupKey struct {
	process      uint64
	source, area string
	// from is the area that a file is renamed or linked from.
	from string
	// transfer is "upload", "download" or empty, and by is who asked for it.
	transfer, by string
	masked       bool
}

type group struct {
	lines   []line
	crowded bool
	// last is the file of the latest line, if more verbs may join that line.
	last   string
	events int
	verbs  tally
	// within is the deepest path that holds all the group's files.
	within []byte
	// files and bytes count transfers.
	files int
	bytes uint64
}

// add takes the event if it is a routine one.
func (r *run) add(e Event, l line) bool {
	key, path, ok := keyOf(e)
	if !ok {
		return r.addExchange(e, l)
	}
	key.by, key.masked = l.by, l.masked
	g := r.groups[key]
	if g == nil {
		if r.groups == nil {
			r.groups = map[groupKey]*group{}
		}
		g = &group{within: bytes.Clone(path)}
		r.groups[key] = g
	}
	r.events++
	g.events++
	for !holds(g.within, path) {
		g.within = g.within[:max(0, bytes.LastIndexByte(g.within, '/'))]
	}
	if key.transfer != "" {
		g.bytes += e.Detail.GetTransfer().GetContent().GetSize()
		if e.Detail.GetTransfer().GetMode()&modeType != modeFolder {
			g.files++
		}
	}
	g.verbs.add(strings.TrimPrefix(e.Kind, "file."))
	if !g.crowded {
		g.list(e, l)
	}
	return true
}

func keyOf(e Event) (key groupKey, path []byte, ok bool) {
	key = groupKey{process: e.Detail.GetProcess().GetId(), source: e.Source}
	action := e.Detail.GetFile()
	_, known := describers[e.Kind]
	switch {
	case !known || e.Outcome == event.Failure:
		return key, nil, false
	case (e.Kind == event.FileUpload || e.Kind == event.FileDownload) && e.Detail.GetTransfer() != nil:
		key.transfer, path = fileVerb(e.Kind, nil), e.Detail.GetTransfer().GetPath()
	case action == nil || !strings.HasPrefix(e.Kind, "file."):
		return key, nil, false
	case action.GetDestination() != nil:
		path = action.GetDestination().GetPath()
		if from := area(action.GetFile().GetPath()); from != area(path) {
			key.from = from
		}
	default:
		path = action.GetFile().GetPath()
	}
	if key.transfer != "" || key.process == event.AgentProcess {
		// A copied folder and all that it holds belong together.
		key.area = top(path)
	} else {
		key.area = area(path)
	}
	return key, path, bytes.HasPrefix(path, []byte("/"))
}

// top is the first part of an absolute path.
func top(path []byte) string {
	first, _, _ := bytes.Cut(bytes.TrimPrefix(path, []byte("/")), []byte("/"))
	return "/" + string(first)
}

// expect notes where a caller's request will have the agent act.
func (r *run) expect(e Event) {
	request := e.Detail.GetTransfer()
	changes := e.Kind == event.FileUpload || slices.Contains([]string{"mkdir", "move", "remove"}, request.GetOperation())
	if !changes || e.Source != event.SourceAPI || e.Outcome == event.Denied {
		return
	}
	if r.requested == nil {
		r.requested = map[string]bool{}
	}
	for _, path := range [][]byte{request.GetPath(), request.GetDestination()} {
		if len(path) > 0 && len(r.requested) < maxGroups {
			r.requested[shorten(top(path), longest)] = true
		}
	}
}

// area is the file's folder, two levels down at most.
func area(path []byte) string {
	if isBytecode(path) {
		return bytecodeArea
	}
	parts := bytes.SplitN(path, []byte("/"), 4)
	return string(bytes.Join(parts[:len(parts)-1], []byte("/"))) + "/"
}

// holds reports whether path is folder or lies in it.
func holds(folder, path []byte) bool {
	rest, ok := bytes.CutPrefix(path, folder)
	return ok && (len(rest) == 0 || rest[0] == '/')
}

// list gives the event a line, or a share in the last: "create, write /a".
func (g *group) list(e Event, l line) {
	file := ""
	if action := e.Detail.GetFile(); simple(action) {
		file = " " + fileName(action.GetFile())
	}
	switch last := len(g.lines) - 1; {
	case file != "" && file == g.last && len(g.lines[last].text) < len(file)+60:
		g.lines[last].text = strings.TrimSuffix(g.lines[last].text, file) + ", " + l.text
	case len(g.lines) == maxListed:
		g.crowded = true
	default:
		g.lines = append(g.lines, l)
	}
	g.last = file
}

// simple reports whether the action's line is just a verb and a file.
func simple(action *glassboxv1.FileAction) bool {
	return action != nil && action.GetDestination() == nil && len(action.GetSymlinkTarget()) == 0 && action.GetVia() == ""
}

func (r *run) full() bool { return len(r.groups)+len(r.exchanges) >= maxGroups }

// end returns the run's lines in order, and how many events they stand for.
func (r *run) end() (lines []line, events int) {
	for key, g := range r.groups {
		// The agent's side of a request says nothing new, unless a link led it elsewhere.
		if key.process != event.AgentProcess || !r.requested[key.area] {
			lines = append(lines, g.fold(key)...)
		}
	}
	for key, g := range r.exchanges {
		lines = append(lines, g.fold(key)...)
	}
	slices.SortFunc(lines, func(a, b line) int { return cmp.Compare(a.seq, b.seq) })
	events = r.events
	*r = run{requested: r.requested}
	return lines, events
}

func (g *group) fold(key groupKey) []line {
	l, place := g.lines[0], escape.Word(g.within)
	if len(g.within) == 0 {
		place = "/"
	}
	switch {
	case key.transfer == "upload" && g.events > 1:
		l.text, l.note = fmt.Sprintf("upload %s to %s", count(g.files, "file"), place), size(g.bytes)
	case key.transfer == "download" && g.crowded:
		l.text, l.note = fmt.Sprintf("download %s from %s", count(g.files, "file"), place), size(g.bytes)
	case key.area == bytecodeArea && key.from == "":
		l.text, l.note = fmt.Sprintf("%s in Python's bytecode caches under %s", count(g.events, "file event"), place), ""
	case g.crowded || key.process == event.AgentProcess && len(g.lines) > 1:
		l.text = fmt.Sprintf("%s under %s", count(g.events, "file event"), place)
		l.note = join(g.verbs.String(), when(key.from != "", "from %s", escape.Word([]byte(key.from))))
	default:
		return g.lines
	}
	return []line{l}
}
