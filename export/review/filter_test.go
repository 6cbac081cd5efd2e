package review

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/glassbox/glassbox/export"
	"github.com/glassbox/glassbox/internal/event"
	pb "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// randomRecord also returns each process's parent. Its clock often goes back.
func randomRecord(r *rand.Rand) (*script, map[uint64]uint64) {
	s, parents := &script{}, map[uint64]uint64{2: 1}
	s.spawn(2, 1, "sh")
	for range r.IntN(400) {
		newest := uint64(len(parents) + 1)
		switch id, name := 2+r.Uint64N(newest-1), fmt.Sprint("Name", r.IntN(20)); r.IntN(8) {
		case 0:
			parents[newest+1] = id
			s.fork(newest+1, id)
		case 1:
			s.exec(id, parents[id], name)
		case 2:
			s.file(id, event.FileRead, "/"+name)
		case 3:
			s.file(id, event.FileWrite, "/"+name)
		case 4:
			s.connection(id, []string{event.Denied, event.Success}[r.IntN(2)], &pb.Connection{Name: name})
		case 5:
			s.exit(id, 0)
		case 6:
			s.host("file.later", &pb.Detail{})
		default:
			s.host(event.ProcessExec, nil)
		}
	}
	for i := range s.events {
		s.events[i].Time = epoch.Add(time.Duration(i + r.IntN(100)))
	}
	return s, parents
}

func randomFilter(r *rand.Rand, processes int) *pb.RowFilter {
	f := &pb.RowFilter{AlertsOnly: r.IntN(4) == 0}
	for _, set := range []func(){
		func() { f.Lanes = []string{"file", lanes[r.IntN(len(lanes))]}[r.IntN(2):] },
		func() { f.Kinds = []string{"exec", "file.read", "net", "file"}[r.IntN(4):] },
		func() { f.Process = 1 + r.Uint64N(uint64(processes)) },
		func() { f.Since = timestamppb.New(epoch.Add(time.Duration(r.IntN(150) - 10))) },
		func() { f.Until = timestamppb.New(epoch.Add(time.Duration(150 + r.IntN(400)))) },
		func() { f.Text = []string{"nAME1", "replacing", "erased"}[r.IntN(3)] },
	} {
		if r.IntN(3) == 0 {
			set()
		}
	}
	return f
}

func plainlyPicks(f *pb.RowFilter, row *pb.Row, parents map[uint64]uint64) bool {
	ancestor, at := row.GetProcess(), row.GetTime().AsTime()
	for ancestor != 0 && ancestor != f.GetProcess() {
		ancestor = parents[ancestor]
	}
	return ancestor == f.GetProcess() && (row.GetAlert() || !f.GetAlertsOnly()) &&
		(f.GetLanes() == nil || slices.Contains(f.GetLanes(), row.GetLane())) && must(export.ParseKinds(f.GetKinds())).Match(row.GetKind()) &&
		(f.GetSince() == nil || !at.Before(f.GetSince().AsTime())) && (f.GetUntil() == nil || at.Before(f.GetUntil().AsTime())) &&
		strings.Contains(strings.ToLower(row.GetText()+"\n"+row.GetNote()+"\n"+row.GetSubject()), strings.ToLower(f.GetText()))
}

func TestFiltersAgreeWithAPlainScan(t *testing.T) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		s, parents := randomRecord(r)
		session := s.session()
		session.reach = r.Uint64N(20)
		all := must(s.session().Rows(t.Context(), &pb.ListRowsRequest{PageSize: maxPage})).GetRows()
		for range 25 {
			filter := randomFilter(r, len(parents)+1)
			picked := slices.DeleteFunc(slices.Clone(all), func(row *pb.Row) bool { return !plainlyPicks(filter, row, parents) })
			request := &pb.ListRowsRequest{Filter: filter, Offset: r.Uint64N(uint64(len(picked) + 2)), PageSize: 1 + r.Uint32N(80)}
			start := min(int(request.GetOffset()), len(picked))
			if r.IntN(2) == 0 {
				request.FromSeq = new(r.Uint64N(uint64(len(all) + 70)))
				for start = 0; start < len(picked) && picked[start].GetSeq() < request.GetFromSeq(); {
					start++
				}
			}
			wantEqual(t, must(session.Rows(t.Context(), request)), &pb.ListRowsResponse{
				Rows: picked[start:min(start+int(request.GetPageSize()), len(picked))], Offset: uint64(start), Total: uint64(len(picked)),
			})
			buckets := 1 + r.IntN(600)
			got := must(session.Timeline(t.Context(), &pb.GetTimelineRequest{Filter: filter, Buckets: uint32(buckets)}))
			want := &pb.GetTimelineResponse{Since: got.GetSince(), Until: got.GetUntil()}
			for _, lane := range lanes {
				want.Lanes = append(want.Lanes, &pb.LaneCounts{Lane: lane, Events: make([]uint32, buckets), Alerts: make([]uint32, buckets)})
			}
			for _, row := range picked {
				since, lane := got.GetSince().AsTime(), want.GetLanes()[slices.Index(lanes, row.GetLane())]
				bucket := row.GetTime().AsTime().Sub(since) * time.Duration(buckets) / got.GetUntil().AsTime().Sub(since)
				if lane.Events[bucket]++; row.GetAlert() {
					lane.Alerts[bucket]++
				}
			}
			if wantEqual(t, got, want); t.Failed() {
				t.Fatalf("with the seed %d, for %v", seed, request)
			}
		}
	}
}

func TestAMistakenFilterIsRefused(t *testing.T) {
	session, now := story().session(), timestamppb.New(epoch)
	for _, filter := range []*pb.RowFilter{{Lanes: []string{"files"}}, {Kinds: []string{"exce"}}, {Since: now, Until: now}, {Until: &timestamppb.Timestamp{Nanos: -1}}} {
		if _, err := session.Rows(t.Context(), &pb.ListRowsRequest{Filter: filter}); !errors.Is(err, ErrInvalid) {
			t.Errorf("%v: got %v", filter, err)
		}
	}
	if _, err := session.Row(t.Context(), 1000); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyTheRowsAskedForAreRead(t *testing.T) {
	s := &script{}
	for i := range 3 * ledgerReach {
		if i == 10 || i == 20 || i == 2*ledgerReach {
			s.file(2, event.FileRead, "/etc/shadow")
		} else {
			s.file(2, event.FileWrite, "/a")
		}
	}
	s.close()
	session := s.session()
	must(session.Card(t.Context()))
	want := func(request *pb.ListRowsRequest, seeks, reads int) {
		t.Helper()
		s.seeks, s.reads = 0, 0
		if must(session.Rows(t.Context(), request)); s.seeks != seeks || s.reads != reads {
			t.Errorf("%v: got %d seeks and %d reads, want %d and %d", request, s.seeks, s.reads, seeks, reads)
		}
	}
	want(&pb.ListRowsRequest{Offset: 20_000}, 1, defaultPage)
	want(&pb.ListRowsRequest{Filter: &pb.RowFilter{AlertsOnly: true}}, 1, 11)
	want(&pb.ListRowsRequest{Filter: &pb.RowFilter{Text: "shadow"}}, 2, len(s.events)+11)
	want(&pb.ListRowsRequest{Filter: &pb.RowFilter{Text: "shadow"}, Offset: 1}, 1, 1)
	want(&pb.ListRowsRequest{Filter: &pb.RowFilter{Text: "sensitive", AlertsOnly: true}}, 3, 12+11)
}

func TestKeptRowsAreTheSameAsThoseReadFromTheRecord(t *testing.T) {
	s, file := &script{}, filepath.Join(t.TempDir(), "index")
	for len(s.events) < ledgerReach+1000 {
		id := uint64(len(s.events) + 2)
		s.connection(id, event.Denied, &pb.Connection{Name: "early.example"})
		s.spawn(id, 1, "env")
		s.exec(id, 1, "curl")
	}
	s.close()
	must(s.kept(file, "").Card(t.Context()))
	session := s.kept(file, "")
	for _, from := range []uint64{ledgerReach - 20, ledgerReach + 380} {
		s.reads = 0
		rows := must(session.Rows(t.Context(), &pb.ListRowsRequest{Offset: from})).GetRows()
		if len(rows) != defaultPage || s.reads == 0 || s.reads >= defaultPage {
			t.Fatalf("got %d rows by %d reads, where some were kept and some not", len(rows), s.reads)
		}
		for i, row := range rows {
			wantEqual(t, row, must(session.Row(t.Context(), from+uint64(i))).GetRow())
		}
	}
}
