package review

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
	pb "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestTheTreeCountsDescendants(t *testing.T) {
	session := story().session()
	wantEqual(t, must(session.Processes(t.Context(), &pb.ListProcessesRequest{Parent: 2, PageSize: 1})), &pb.ListProcessesResponse{
		Total:     2,
		Processes: []*pb.ProcessNode{{Id: 3, Parent: 2, Pid: 103, Program: "cat", CommandLine: "cat /etc/shadow", Execed: true, Seq: 6, Exit: "exit 1", Events: 4, Alerts: 1}},
		Ancestry: []*pb.ProcessNode{
			{Id: 1, Program: "Glassbox's agent", Seq: 3, Children: 1, Events: 14, Alerts: 2},
			{Id: 2, Parent: 1, Pid: 102, Program: "sh", CommandLine: "sh job.sh", Execed: true, Seq: 4, Children: 2, Events: 14, Alerts: 2},
		},
	})
	if got := must(session.Processes(t.Context(), &pb.ListProcessesRequest{Parent: 2, Offset: 1})).GetProcesses(); len(got) != 1 || got[0].GetId() != 4 {
		t.Errorf("the second page is %v", got)
	}
	if _, err := session.Processes(t.Context(), &pb.ListProcessesRequest{Parent: 99}); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

func TestARowNamesWhatItsProcessRanAtTheTime(t *testing.T) {
	s := &script{}
	s.spawn(2, 1, "sh")
	early := s.connection(3, event.Denied, &pb.Connection{Name: "a.example"})
	s.fork(3, 2)
	forked := s.file(3, event.FileRead, "/etc/shadow")
	s.exec(3, 2, "env")
	replacing := s.exec(3, 2, "curl")
	s.exit(3, 0)
	late := s.connection(3, event.Success, &pb.Connection{Name: "b.example"})
	session := s.session()
	for seq, want := range map[uint64]string{early: "curl", forked: "sh", replacing - 1: "env", late: "curl"} {
		if got := must(session.Row(t.Context(), seq)); got.GetRow().GetProgram() != want || len(got.GetAncestry()) != 3 {
			t.Errorf("want %s, with two ancestors: %v", want, got)
		}
	}
	if got := must(session.Row(t.Context(), replacing)).GetRow().GetNote(); got != "replacing env" {
		t.Errorf("got the note %q", got)
	}
	wantItems(t, must(session.Overview(t.Context())).GetAlerts(), "SENSITIVE read /etc/shadow | by a fork of sh (pid 103) | 1")
}

func TestAForksProcessesMayHaveBegunInItsParent(t *testing.T) {
	s, parent := &script{}, strings.Repeat("ab", 16)
	s.open(&pb.SessionOpen{Parent: &pb.Parent{SessionId: parent}})
	s.spawn(9, 7, "cat")
	s.exec(7, 5, "make")
	session := s.session()
	chain := must(session.Row(t.Context(), 2)).GetAncestry()
	if len(chain) != 3 || chain[0].GetId() != 5 || !strings.Contains(chain[0].GetCommandLine(), "before this session") || chain[0].GetEvents() != 3 {
		t.Errorf("got %v", chain)
	}
	if got := must(session.Overview(t.Context())).GetParentSessionId(); got != parent {
		t.Errorf("got the parent %q", got)
	}
}

func TestCyclesAreCutAndDeepChainsBounded(t *testing.T) {
	const depth = 50_000
	s := &script{}
	s.fork(1<<40, 1<<40)
	// Each child comes before its parent, and the last claims the first as its own.
	for id := uint64(2); id <= depth; id++ {
		s.fork(id, id+1)
	}
	s.fork(depth+1, 2)
	session := s.session()
	roots := must(session.Processes(t.Context(), nil)).GetProcesses()
	if len(roots) != 2 || roots[0].GetEvents() != 1 || roots[1].GetEvents() != depth {
		t.Errorf("got the roots %v", roots)
	}
	if chain := must(session.Row(t.Context(), 1)).GetAncestry(); len(chain) != maxAncestry || chain[maxAncestry-1].GetId() != 2 {
		t.Errorf("got %d ancestors", len(chain))
	}
	if got := must(session.Rows(t.Context(), &pb.ListRowsRequest{Filter: &pb.RowFilter{Process: depth}})).GetTotal(); got != depth-1 {
		t.Errorf("got %d events below the second", got)
	}
}

func TestCommandLinesPastTheirRoomAreReadFromTheRecord(t *testing.T) {
	const last = 10_000
	s := &script{}
	for id := uint64(2); id <= last; id++ {
		s.exec(id, 1, "cc", fmt.Sprint(id), strings.Repeat("x", 1000))
	}
	s.fork(last+1, last)
	session := s.session()
	got := must(session.Processes(t.Context(), &pb.ListProcessesRequest{Parent: last}))
	if line := got.GetProcesses()[0].GetCommandLine(); !strings.HasPrefix(line, "cc 10000 xxx") || line != got.GetAncestry()[1].GetCommandLine() {
		t.Errorf("got %v", got)
	}
	if n := len(session.index.texts); n > maxLineBytes+2*longestText {
		t.Errorf("the index holds %d bytes of text", n)
	}
}
