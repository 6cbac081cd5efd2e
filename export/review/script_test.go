package review

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/record"
	pb "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var epoch = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

// script is a record in memory, whose events are a millisecond apart.
type script struct {
	mu     sync.Mutex
	events []record.Event
	// damage ends every reading that gets that far.
	damage error
	// seeks and reads count what the source was asked for.
	seeks, reads int
}

func (s *script) source(_ context.Context, from uint64) iter.Seq2[record.Event, error] {
	return func(yield func(record.Event, error) bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.seeks++
		for _, e := range s.events[min(from, uint64(len(s.events))):] {
			if s.reads++; !yield(e, nil) {
				return
			}
		}
		if s.damage != nil {
			yield(record.Event{}, s.damage)
		}
	}
}

func (s *script) session() *Session { return s.kept("", "") }

func (s *script) kept(file, stamp string) *Session {
	return Open(record.StreamID{1}, "acme", s.source, file, stamp)
}

func (s *script) add(kind, source, outcome string, detail *pb.Detail) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	seq := uint64(len(s.events))
	e := record.Event{Header: record.Header{
		Stream: record.StreamID{1}, Seq: seq, Time: epoch.Add(time.Duration(seq) * time.Millisecond), Kind: kind, Source: source, Outcome: outcome,
	}}
	if e.Detail = must(proto.Marshal(detail)); detail == nil {
		e.State = record.Erased
	}
	s.events = append(s.events, e)
	return seq
}

func (s *script) host(kind string, detail *pb.Detail) uint64 {
	return s.add(kind, event.SourceAPI, event.Success, detail)
}

func by(id uint64, detail *pb.Detail) *pb.Detail {
	detail.Process = &pb.Process{Id: id, Pid: uint32(id + 100)}
	return detail
}

func (s *script) guest(id uint64, kind string, detail *pb.Detail) uint64 {
	return s.add(kind, event.SourceGuestKernel, event.Success, by(id, detail))
}

func (s *script) open(open *pb.SessionOpen) {
	s.host(event.SessionOpen, &pb.Detail{Body: &pb.Detail_SessionOpen{SessionOpen: open}})
}

func (s *script) state(state string) {
	s.host(event.SessionState, &pb.Detail{Body: &pb.Detail_SessionState{SessionState: &pb.SessionState{State: state}}})
}

func (s *script) close() {
	s.host(event.SessionClose, &pb.Detail{Body: &pb.Detail_SessionClose{SessionClose: &pb.SessionClose{
		Reason: "destroyed", Coverage: &pb.Coverage{Sensors: []string{"guest-kernel"}, GuestRecords: 9, Drained: true, Missing: map[string]string{"host-kernel": "no privilege"}},
	}}})
}

func (s *script) fork(id, parent uint64) uint64 {
	return s.guest(id, event.ProcessFork, &pb.Detail{Body: &pb.Detail_Fork{Fork: &pb.Fork{Parent: parent}}})
}

func argv(words ...string) (all [][]byte) {
	for _, word := range words {
		all = append(all, []byte(word))
	}
	return all
}

func (s *script) exec(id, parent uint64, words ...string) uint64 {
	return s.guest(id, event.ProcessExec, &pb.Detail{Body: &pb.Detail_Exec{Exec: &pb.Exec{
		Parent: parent, Executable: &pb.File{Path: []byte("/usr/bin/" + words[0])}, Argv: argv(words...), Sha256: []byte{0xab},
	}}})
}

func (s *script) spawn(id, parent uint64, words ...string) uint64 {
	s.fork(id, parent)
	return s.exec(id, parent, words...)
}

func (s *script) exit(id uint64, code int32) {
	s.guest(id, event.ProcessExit, &pb.Detail{Body: &pb.Detail_Exit{Exit: &pb.Exit{Code: code}}})
}

// file takes every read to be sensitive.
func (s *script) file(id uint64, kind, path string) uint64 {
	return s.guest(id, kind, &pb.Detail{Body: &pb.Detail_File{File: &pb.FileAction{File: &pb.File{Path: []byte(path)}, Sensitive: kind == event.FileRead}}})
}

func (s *script) connection(id uint64, outcome string, c *pb.Connection) uint64 {
	c.Protocol, c.Port = "tcp", 443
	return s.add(event.NetConnection, event.SourceGateway, outcome, by(id, &pb.Detail{Body: &pb.Detail_Connection{Connection: c}}))
}

func (s *script) disk(scan *pb.DiskScan, created ...string) {
	for _, path := range created {
		s.add(event.DiskChange, event.SourceDisk, event.Success, &pb.Detail{Body: &pb.Detail_DiskChange{DiskChange: &pb.DiskChange{Path: []byte(path), Change: event.Created}}})
	}
	s.add(event.DiskScan, event.SourceDisk, event.Success, &pb.Detail{Body: &pb.Detail_DiskScan{DiskScan: scan}})
}

// story is a session that has one of most things.
func story() *script {
	s := &script{}
	s.open(&pb.SessionOpen{
		Caller: &pb.Caller{KeyId: "k1"}, Template: &pb.Template{Name: "python", Version: 2}, Labels: map[string]string{"job": "7"},
		Runtime: &pb.Runtime{Driver: "qemu", Version: "9", Isolation: "emulated"},
		Policy:  &pb.Policy{Network: &pb.NetworkPolicy{Allow: []*pb.NetworkRule{{Host: "good.example"}}}},
	})
	s.state("running")
	s.host(event.CommandStart, &pb.Detail{Body: &pb.Detail_CommandStart{CommandStart: &pb.CommandStart{Command: 1, Argv: argv("sh", "job.sh")}}})
	s.spawn(2, event.AgentProcess, "sh", "job.sh")
	s.spawn(3, 2, "cat", "/etc/shadow")
	s.file(3, event.FileRead, "/etc/shadow")
	s.exit(3, 1)
	s.spawn(4, 2, "curl")
	s.connection(4, event.Denied, &pb.Connection{Name: "bad.example", Rule: "network.allow", Message: "no rule allows it", Count: 3})
	s.connection(4, event.Success, &pb.Connection{Name: "good.example", Rule: "network.allow[0]", SentBytes: 2048, ReceivedBytes: 10})
	s.file(4, event.FileCreate, "/job/out")
	for _, kind := range []string{event.PackageDownload, event.PackageInstall} {
		s.guest(2, kind, &pb.Detail{Body: &pb.Detail_Package{Package: &pb.PackageAction{Manager: "pip", Name: "six", Version: "1", Result: "installed"}}})
	}
	s.guest(4, event.SecretUse, &pb.Detail{Body: &pb.Detail_Secret{Secret: &pb.SecretAction{Name: "TOKEN", Host: "good.example:443"}}})
	s.host(event.Limit, &pb.Detail{Body: &pb.Detail_Limit{Limit: &pb.LimitHit{Limit: "memory", Count: 2}}})
	s.host(event.CommandEnd, &pb.Detail{Body: &pb.Detail_CommandEnd{CommandEnd: &pb.CommandEnd{Command: 1, Reason: "exited"}}})
	s.host(event.FileDownload, &pb.Detail{Body: &pb.Detail_Transfer{Transfer: &pb.Transfer{Path: []byte("/job/out"), Content: &pb.Content{Size: 5}}}})
	s.host(event.Finding, &pb.Detail{Body: &pb.Detail_Finding{Finding: &pb.Finding{Reason: event.FindingUnreportedFile, Subject: []byte("/x")}}})
	s.host(event.Gap, nil)
	s.disk(&pb.DiskScan{Occasion: "close", Frozen: true}, "/job/out", "/x")
	s.close()
	return s
}

func wantItems(t *testing.T, got *pb.Tally, want ...string) {
	t.Helper()
	var lines []string
	for _, item := range got.GetItems() {
		lines = append(lines, fmt.Sprintf("%s | %s | %d", item.GetText(), item.GetNote(), item.GetCount()))
	}
	if !slices.Equal(lines, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(lines, "\n"), strings.Join(want, "\n"))
	}
}

func wantEqual(t *testing.T, got, want proto.Message) {
	t.Helper()
	if !proto.Equal(got, want) {
		t.Errorf("got:  %v\nwant: %v", got, want)
	}
}

// everything asks a session all sorts of question.
func everything(ctx context.Context, s *Session) []proto.Message {
	rows := must(s.Rows(ctx, &pb.ListRowsRequest{PageSize: maxPage}))
	answers := []proto.Message{must(s.Card(ctx)), must(s.Overview(ctx)), must(s.Timeline(ctx, nil)), must(s.Processes(ctx, nil)), rows}
	for _, row := range rows.GetRows() {
		answers = append(answers, must(s.Row(ctx, row.GetSeq())), must(s.Processes(ctx, &pb.ListProcessesRequest{Parent: row.GetProcess()})))
	}
	return answers
}
