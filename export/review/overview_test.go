package review

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/glassbox/glassbox/internal/event"
	pb "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestTheOverviewSaysWhoDidWhat(t *testing.T) {
	s := story()
	o := must(s.session().Overview(t.Context()))
	wantEqual(t, o.GetCard(), &pb.RecordCard{
		SessionId: s.events[0].Stream.String(), Tenant: "acme", Template: "python:2", State: "closed", StartedBy: "key k1",
		FirstTime: timestamppb.New(epoch), LastTime: timestamppb.New(s.events[len(s.events)-1].Time),
		Labels: map[string]string{"job": "7"}, FirstCommand: "sh job.sh", Events: uint64(len(s.events)), Denials: 1, Findings: 1,
	})
	wantItems(t, o.GetCommands(), "sh job.sh | ended after 0s: exit 0 | 1")
	wantItems(t, o.GetPrograms(), "sh | /usr/bin/sh | 1", "cat | /usr/bin/cat | 1", "curl | /usr/bin/curl | 1")
	wantItems(t, o.GetAlerts(), "SENSITIVE read /etc/shadow | by cat (pid 103) | 1")
	wantItems(t, o.GetRefused(), "tcp connection to bad.example:443 | rule network.allow, no rule allows it, by curl (pid 104) | 3")
	wantItems(t, o.GetContacted(), "good.example:443 | 1 connection, 2 KiB sent, 10 B received, by curl (pid 104) | 1")
	wantItems(t, o.GetChanges(), "created /job/out | last by curl (pid 104) | 1", "created /x |  | 1")
	wantItems(t, o.GetPackages(), "pip six@1 | installed | 1")
	wantItems(t, o.GetSecrets(), "use secret TOKEN for good.example:443 | by curl (pid 104) | 1")
	wantItems(t, o.GetLimits(), "memory |  | 2")
	wantItems(t, o.GetDownloads(), "/job/out | 5 B | 1")
	wantItems(t, o.GetFindings(), "FINDING against the guest: unreported file /x |  | 1")
	wantItems(t, o.GetGaps(), "gap [detail ERASED] | success | 1")
	wantItems(t, o.GetAbsent(), "erased |  | 1")
	if read := o.GetAlerts().GetItems()[0]; read.GetProcess() != 3 || s.events[read.GetSeq()].Kind != event.FileRead {
		t.Errorf("the read leads to the wrong place: %v", read)
	}
	if want := []string{"network:", "  allow:", "    - host: good.example"}; !slices.Equal(o.GetPolicy(), want) {
		t.Errorf("got the policy %q, want %q", o.GetPolicy(), want)
	}
	facts := slices.Concat(o.GetFacts(), o.GetCoverage())
	for _, want := range []*pb.Fact{
		{Label: "isolation", Text: "qemu 9, emulated (no hardware isolation)", Alert: true},
		{Label: "ended", Text: "destroyed"},
		{Label: "records", Text: "9 records from the guest, none lost"},
		{Label: "not run", Text: "host-kernel: no privilege", Alert: true},
	} {
		if !slices.ContainsFunc(facts, func(f *pb.Fact) bool { return proto.Equal(f, want) }) {
			t.Errorf("no %v among %v", want, facts)
		}
	}
}

func TestChangesComeFromTheDiskOnlyWhileItsReadingIsWholeAndCurrent(t *testing.T) {
	s := &script{}
	session := s.session()
	want := func(fromDisk bool, items ...string) {
		t.Helper()
		o := must(session.Overview(t.Context()))
		if wantItems(t, o.GetChanges(), items...); o.GetChangesFromDisk() != fromDisk {
			t.Errorf("from the disk: got %v, want %v", o.GetChangesFromDisk(), fromDisk)
		}
	}
	s.spawn(2, 1, "sh")
	s.file(2, event.FileWrite, "/a")
	want(false, "modified /a | last by sh (pid 102) | 1")
	s.disk(&pb.DiskScan{Occasion: "snapshot"}, "/old")
	want(true, "created /old |  | 1")
	s.file(2, event.FileDelete, "/a")
	want(false, "deleted /a | last by sh (pid 102) | 1")
	s.disk(&pb.DiskScan{Occasion: "snapshot", Message: "unreadable"})
	want(false, "deleted /a | last by sh (pid 102) | 1")
	crowd := []string{"/etc/cron.d/job"}
	for i := range 500 {
		crowd = append(crowd, fmt.Sprint("/usr/lib/", i))
	}
	s.disk(&pb.DiskScan{Occasion: "close"}, crowd...)
	s.disk(&pb.DiskScan{Occasion: "close", Volume: "data"}, "/data/a")
	want(true, "created /etc/cron.d/job |  | 1", "created 500 paths in /usr/lib/ |  | 500", "created /data/a |  | 1")
}

func TestAFloodOfOneSortHidesNoOther(t *testing.T) {
	s := &script{}
	s.spawn(2, 1, "sh")
	for i := range 3 * groupRoom {
		s.add(event.DNSQuery, event.SourceGateway, event.Denied, &pb.Detail{Body: &pb.Detail_Dns{Dns: &pb.DnsQuery{Name: fmt.Sprint(i, ".example")}}})
		s.guest(2, event.Guard, &pb.Detail{Body: &pb.Detail_Guarded{Guarded: &pb.GuardedAction{Target: fmt.Append(nil, i)}}})
		s.connection(2, event.Success, &pb.Connection{Name: fmt.Sprint(i, ".example")})
	}
	refused := s.connection(2, event.Denied, &pb.Connection{Name: "bad.example"})
	read := s.file(2, event.FileRead, "/etc/shadow")
	upload := s.connection(2, event.Success, &pb.Connection{Name: "sink.example", SentBytes: 1 << 20})
	o := must(s.session().Overview(t.Context()))
	if got := o.GetRefused(); len(got.GetItems()) != groupRoom+1 || got.GetItems()[groupRoom].GetSeq() != refused || got.GetMore() != 2*groupRoom {
		t.Errorf("refused: %v", got)
	}
	if o.GetAlerts().GetItems()[0].GetSeq() != read || o.GetContacted().GetItems()[0].GetSeq() != upload {
		t.Errorf("first come %v and %v", o.GetAlerts().GetItems()[0], o.GetContacted().GetItems()[0])
	}
}

func TestUsageIsThinnedEvenlyAndOutlastsAResume(t *testing.T) {
	s := &script{}
	for i := range 4321 {
		wall := time.Duration(i%3000+1) * time.Second
		s.host(event.VMUsage, &pb.Detail{Body: &pb.Detail_VmUsage{VmUsage: &pb.ResourceUse{WallTime: durationpb.New(wall), CpuTime: durationpb.New(wall / 2)}}})
	}
	samples := must(s.session().Overview(t.Context())).GetUsage()
	if n := len(samples); n < maxSamples/2 || n > maxSamples || !samples[n-1].GetTime().AsTime().Equal(s.events[4320].Time) {
		t.Fatalf("got %d samples, the last %v", n, samples[n-1])
	}
	for i, sample := range samples[:len(samples)-1] {
		if sample.GetCpu() != 0.5 || !sample.GetTime().AsTime().Equal(s.events[8*i+7].Time) {
			t.Fatalf("sample %d is %v", i, sample)
		}
	}
}

func TestALiveRecordIsReadOnceAndEndsAsIfReadWhole(t *testing.T) {
	whole, live := story(), &script{}
	session := live.session()
	var states []string
	for i := range whole.events {
		live.events = whole.events[:i+1]
		must(session.Overview(t.Context()))
		states = append(states, must(session.Card(t.Context())).GetState())
	}
	if states = slices.Compact(states); !slices.Equal(states, []string{"starting", "running", "closed"}) || live.reads != len(whole.events) {
		t.Errorf("got the states %q after %d reads", states, live.reads)
	}
	want := everything(t.Context(), whole.session())
	for i, got := range everything(t.Context(), session) {
		wantEqual(t, got, want[i])
	}
}

func TestReadersShareAGrowingRecord(t *testing.T) {
	s := &script{}
	s.spawn(2, 1, "sh")
	session := s.session()
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			for range 50 {
				rows := must(session.Rows(t.Context(), &pb.ListRowsRequest{Filter: &pb.RowFilter{Process: 2, Text: "$"}, PageSize: maxPage}))
				if rows.GetTotal() != uint64(len(rows.GetRows())) {
					t.Errorf("got %d rows of %d", len(rows.GetRows()), rows.GetTotal())
				}
				must(session.Processes(t.Context(), &pb.ListProcessesRequest{Parent: 2}))
			}
		})
	}
	for id := range uint64(200) {
		s.spawn(id+3, 2, "true")
		must(session.Card(t.Context()))
	}
	readers.Wait()
}

func TestDamageAndCancellingLoseNothingThatWasRead(t *testing.T) {
	whole := story()
	s := &script{events: whole.events[:9], damage: errors.New("event 9 is \x1bmissing")}
	session := s.session()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := session.Overview(ended); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	card := must(session.Overview(t.Context())).GetCard()
	if card.GetDamage() != `event 9 is \x1bmissing` || card.GetState() != "open" || len(must(session.Rows(t.Context(), nil)).GetRows()) != 9 {
		t.Errorf("got %v", card)
	}
	s.events, s.damage = whole.events, nil
	wantEqual(t, must(session.Overview(t.Context())), must(whole.session().Overview(t.Context())))
	s.events = s.events[:3]
	if _, err := session.Rows(t.Context(), nil); err == nil {
		t.Error("rows that have gone from the record are not missed")
	}
}
