//go:build linux

package test

import (
	"bufio"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// sensed is what the guest's kernel said of a session, or of one tester in it.
type sensed struct {
	output   string
	events   []event.Observation
	coverage *glassboxv1.Coverage
}

// sensing is a session that runs some of testdata/sensor's programs.
type sensing struct {
	testers, policy, flags string
	// stall stops glassbox, but not its VM, once a tester says "started".
	stall time.Duration
}

// sense runs the session, which must end with nothing lost.
func sense(t *testing.T, session sensing) sensed {
	t.Helper()
	h := newHost(t)
	testers, err := filepath.Abs("testdata/sensor")
	if err != nil {
		t.Fatal(err)
	}
	arguments := append([]string{"run", "--timeout", "30m", "--copy", testers + ":/testers"}, strings.Fields(session.flags)...)
	if session.policy != "" {
		arguments = append(arguments, "--policy", h.write("policy.yaml", session.policy))
	}
	cmd := h.command(append(arguments, strings.Fields("-- sh /testers/run.sh "+session.testers)...)...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err := errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	var s sensed
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		s.output += lines.Text() + "\n"
		if lines.Text() == "started" {
			err = cmd.Process.Signal(syscall.SIGSTOP)
			time.Sleep(session.stall)
			err = errors.Join(err, cmd.Process.Signal(syscall.SIGCONT))
		}
	}
	if err := errors.Join(err, cmd.Wait()); err != nil {
		t.Fatalf("%v\n%s%s", err, s.output, stderr.String())
	}
	for _, e := range h.events("last") {
		if e.Source == event.SourceGuestKernel {
			s.events = append(s.events, event.Observation{Kind: e.Kind, Outcome: e.Outcome, Detail: e.Detail})
		}
		s.coverage = e.GetSessionClose().GetCoverage()
	}
	if c := s.coverage; !c.GetDrained() || c.GetRecordsLost() > 0 || c.GetGuestRecords() != uint64(len(s.events)) {
		t.Fatalf("%d events, with %v", len(s.events), c)
	}
	return s
}

// check runs a subtest on the output and events of one of testdata/sensor's
// programs and its descendants. The program must have succeeded.
func (s sensed) check(t *testing.T, tester, behaviour string, verify func(*testing.T, sensed)) {
	t.Run(behaviour, func(t *testing.T) {
		_, rest, _ := strings.Cut(s.output, "== "+tester+"\n")
		output, status, _ := strings.Cut(rest, "== exit ")
		if !strings.HasPrefix(status, "0\n") {
			t.Fatalf("%s failed:\n%s", tester, output)
		}
		own := sensed{output: strings.TrimSpace(output), coverage: s.coverage}
		family := map[uint64]bool{}
		for _, e := range s.events {
			id, argv := e.Detail.GetProcess().GetId(), e.Detail.GetExec().GetArgv()
			if family[e.Detail.GetFork().GetParent()] || len(argv) == 3 && string(argv[2]) == "/testers/"+tester+".py" {
				family[id] = true
			}
			if family[id] {
				own.events = append(own.events, e)
			}
		}
		verify(t, own)
	})
}

func (s sensed) of(kinds ...string) []event.Observation {
	return slices.DeleteFunc(slices.Clone(s.events), func(e event.Observation) bool { return !slices.Contains(kinds, e.Kind) })
}

// expect compares all the events of some kinds, in order, with their summaries.
func (s sensed) expect(t *testing.T, kinds []string, want ...string) {
	t.Helper()
	var got []string
	for _, e := range s.of(kinds...) {
		got = append(got, summarise(e))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

func summarise(e event.Observation) string {
	file, socket, guarded := e.Detail.GetFile(), e.Detail.GetSocket(), e.Detail.GetGuarded()
	words := []string{
		e.Kind, string(file.GetFile().GetPath()), string(file.GetDestination().GetPath()), string(file.GetSymlinkTarget()), file.GetVia(),
		socket.GetProtocol(), string(socket.GetAddress()), socket.GetVia(), guarded.GetAction(), string(guarded.GetTarget()),
	}
	add := func(present bool, format string, values ...any) {
		if present {
			words = append(words, fmt.Sprintf(format, values...))
		}
	}
	add(file.GetMode() != 0, "%o", file.GetMode())
	add(file != nil && file.Uid != nil, "uid=%d", file.GetUid())
	add(file != nil && file.Gid != nil, "gid=%d", file.GetGid())
	add(file.GetFile().GetPathCut(), "(cut)")
	add(file.GetSensitive(), "(sensitive)")
	add(socket.GetPort() != 0, "%d", socket.GetPort())
	add(guarded != nil, "(%s)", e.Outcome)
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
}

// exec finds the one exec that has marker among its first two arguments.
func (s sensed) exec(t *testing.T, marker string) (*glassboxv1.Process, *glassboxv1.Exec) {
	t.Helper()
	var found []*glassboxv1.Detail
	for _, e := range s.of(event.ProcessExec) {
		argv := e.Detail.GetExec().GetArgv()
		if slices.ContainsFunc(argv[:min(2, len(argv))], func(argument []byte) bool { return string(argument) == marker }) {
			found = append(found, e.Detail)
		}
	}
	if len(found) != 1 {
		t.Fatalf("%d execs with %q", len(found), marker)
	}
	return found[0].GetProcess(), found[0].GetExec()
}

// exited finds the one process that ended with this code.
func (s sensed) exited(t *testing.T, code int32) *glassboxv1.Process {
	t.Helper()
	found := slices.DeleteFunc(s.of(event.ProcessExit), func(e event.Observation) bool { return e.Detail.GetExit().GetCode() != code })
	if len(found) != 1 {
		t.Fatalf("%d processes exited with %d", len(found), code)
	}
	return found[0].Detail.GetProcess()
}
