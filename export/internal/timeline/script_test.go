package timeline

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// script feeds a timeline with events, a millisecond apart.
type script struct {
	t        testing.TB
	out      bytes.Buffer
	timeline *Timeline
	seq      uint64
}

func newScript(t testing.TB, options Options) *script {
	s := &script{t: t}
	s.timeline = New(&s.out, options)
	return s
}

func (s *script) add(e Event) {
	e.Seq, e.Time = s.seq, time.UnixMilli(int64(s.seq))
	s.seq++
	if err := s.timeline.Add(e); err != nil {
		s.t.Fatal(err)
	}
}

func (s *script) host(kind string, detail *glassboxv1.Detail) {
	s.add(Event{Kind: kind, Source: event.SourceAPI, Outcome: event.Success, Detail: detail})
}

func (s *script) guest(id uint64, kind, outcome string, detail *glassboxv1.Detail) {
	detail.Process = &glassboxv1.Process{Id: id, Pid: uint32(id)}
	s.add(Event{Kind: kind, Source: event.SourceGuestKernel, Outcome: outcome, Detail: detail})
}

func (s *script) fork(id, parent uint64) {
	s.guest(id, event.ProcessFork, event.Success, &glassboxv1.Detail{Body: &glassboxv1.Detail_Fork{Fork: &glassboxv1.Fork{Parent: parent}}})
}

func (s *script) exec(id, parent uint64, binary string, argv ...string) {
	exec := &glassboxv1.Exec{Parent: parent, Executable: file(binary)}
	for _, arg := range argv {
		exec.Argv = append(exec.Argv, []byte(arg))
	}
	s.guest(id, event.ProcessExec, event.Success, &glassboxv1.Detail{Body: &glassboxv1.Detail_Exec{Exec: exec}})
}

func (s *script) spawn(id, parent uint64, argv ...string) {
	s.fork(id, parent)
	s.exec(id, parent, "/usr/bin/"+argv[0], argv...)
}

func (s *script) exit(id uint64, code int32) {
	s.guest(id, event.ProcessExit, event.Success, &glassboxv1.Detail{Body: &glassboxv1.Detail_Exit{Exit: &glassboxv1.Exit{Code: code}}})
}

func (s *script) act(id uint64, kind, outcome string, action *glassboxv1.FileAction) {
	s.guest(id, kind, outcome, &glassboxv1.Detail{Body: &glassboxv1.Detail_File{File: action}})
}

// do takes actions such as "create /a" and "rename /a /b".
func (s *script) do(id uint64, actions ...string) {
	for _, each := range actions {
		words := strings.Fields(each)
		action := &glassboxv1.FileAction{File: file(words[1])}
		if len(words) > 2 {
			action.Destination = file(words[2])
		}
		s.act(id, "file."+words[0], event.Attempt, action)
	}
}

func file(path string) *glassboxv1.File { return &glassboxv1.File{Path: []byte(path)} }

func (s *script) end() string {
	if err := s.timeline.Close(); err != nil {
		s.t.Fatal(err)
	}
	return s.out.String()
}

// wantRows compares the rows' marks and their WHAT column.
func (s *script) wantRows(want ...string) {
	s.t.Helper()
	_, table, _ := strings.Cut(s.end(), "WHAT\n")
	table, _, _ = strings.Cut(table, "\nSummary\n")
	var got []string
	for row := range strings.Lines(table) {
		got = append(got, strings.TrimSpace(row[:1])+strings.TrimSpace(row[36:]))
	}
	if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
		s.t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func wantText(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}
