package review

import (
	"testing"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/record"
	pb "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func (s *script) withhold(kinds ...string) *script {
	for _, kind := range kinds {
		for i := range s.events {
			if e := &s.events[i]; e.Kind == kind {
				e.Detail, e.State = nil, record.Withheld
			}
		}
	}
	return s
}

func TestEventsWithoutDetailsStayInTheirTallies(t *testing.T) {
	for kind, want := range map[string]struct {
		in    func(*pb.Overview) *pb.Tally
		count uint64
	}{
		event.ProcessExec:    {(*pb.Overview).GetPrograms, 3},
		event.FileRead:       {(*pb.Overview).GetAlerts, 1},
		event.DiskChange:     {(*pb.Overview).GetChanges, 2},
		event.NetConnection:  {(*pb.Overview).GetContacted, 1},
		event.PackageInstall: {(*pb.Overview).GetPackages, 1},
		event.SecretUse:      {(*pb.Overview).GetSecrets, 1},
		event.FileDownload:   {(*pb.Overview).GetDownloads, 1},
	} {
		items := want.in(must(story().withhold(kind).session().Overview(t.Context()))).GetItems()
		if len(items) == 0 || !items[len(items)-1].GetAbsent() || items[len(items)-1].GetCount() != want.count {
			t.Errorf("without the details of %s: %v", kind, items)
		}
	}
	o := must(story().withhold(event.SessionOpen, event.DiskScan, event.FileCreate).session().Overview(t.Context()))
	wantItems(t, o.GetChanges(), "file.create [detail WITHHELD] | success | 1")
	wantEqual(t, o.GetFacts()[1], &pb.Fact{Label: "isolation", Text: "not known: the details are withheld", Alert: true})
}

func TestOnlyAnOpenRecordAwaitsACommandsEnd(t *testing.T) {
	s := &script{events: story().events[:3]}
	session := s.session()
	wantItems(t, must(session.Overview(t.Context())).GetCommands(), "sh job.sh | no end recorded yet | 1")
	s.close()
	wantItems(t, must(session.Overview(t.Context())).GetCommands(), "sh job.sh | no end was recorded | 1")
	o := must(story().withhold(event.CommandEnd).session().Overview(t.Context()))
	wantItems(t, o.GetCommands(), "sh job.sh | its end is not known: details are missing | 1")
}
