package review

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
	pb "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// sealed is a closed session in a real ledger.
type sealed struct {
	*ledger.Ledger
	id record.StreamID
}

// build records a compiler's work: a process for every 20 events, and now and then an alert.
func build(t testing.TB, events int) sealed {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	l := must(ledger.Open(t.Context(), t.TempDir()))
	t.Cleanup(func() { _ = l.Close() })
	stream, s := must(l.Create(t.Context(), "acme")), &script{}
	s.open(&pb.SessionOpen{})
	s.spawn(2, 1, "make")
	for id, last := uint64(3), uint64(events/20+2); id <= last; id++ {
		s.spawn(id, 2, "cc", "-O2", "-c", fmt.Sprintf("src/part%d.c", id))
		for i := range 17 {
			s.file(id, event.FileWrite, fmt.Sprintf("/job/build/part%d/object%d.o", id%1000, i))
		}
		if id%500 == 3 {
			s.file(id, event.FileRead, "/etc/shadow")
		}
		if s.exit(id, 0); id == last {
			s.close()
		}
		for _, e := range s.events {
			if err := stream.Append(ledger.Entry{Kind: e.Kind, Source: e.Source, Outcome: e.Outcome, Detail: e.Detail}); err != nil {
				t.Fatal(err)
			}
		}
		s.events = nil
	}
	must(stream.Close(t.Context()))
	return sealed{l, stream.ID()}
}

func (s sealed) session(file string) *Session {
	return Open(s.id, "acme", func(_ context.Context, from uint64) iter.Seq2[record.Event, error] { return s.Events(s.id, from) }, file, "")
}

func (s sealed) bundle(t testing.TB) []byte {
	var file bytes.Buffer
	if err := s.WriteBundle(t.Context(), &file, s.id); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// rezip compresses a bundle, and changes one member.
func rezip(file []byte, member string, change func([]byte) []byte) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, f := range must(zip.NewReader(bytes.NewReader(file), int64(len(file)))).File {
		content := must(io.ReadAll(must(f.Open())))
		if f.Name == member {
			content = change(content)
		}
		must(must(w.Create(f.Name)).Write(content))
	}
	must(0, w.Close())
	return out.Bytes()
}

func TestABundleIsShownAsItsLedgerIsAndPastABreak(t *testing.T) {
	s := build(t, 2000)
	file, options := s.bundle(t), verify.Options{Keys: must(verify.ParseKeys([]byte(strings.Join(s.PublicKeys(), "\n"))))}
	open := func(file []byte, options verify.Options) (*Session, *pb.Trust) {
		r := bytes.NewReader(file)
		return must(OpenBundle(t.Context(), r, r.Size())), must(Check(r, r.Size(), options))
	}
	stored := s.session("")
	events, deep := must(stored.Card(t.Context())).GetEvents(), &pb.ListRowsRequest{Offset: 1500}
	for _, file := range [][]byte{file, rezip(file, "", nil)} {
		session, trust := open(file, options)
		wantEqual(t, must(session.Overview(t.Context())), must(stored.Overview(t.Context())))
		wantEqual(t, must(session.Rows(t.Context(), deep)), must(stored.Rows(t.Context(), deep)))
		wantEqual(t, must(session.Row(t.Context(), 777)), must(stored.Row(t.Context(), 777)))
		if trust.GetVerdict() != "intact" || trust.GetSigner() == "" || trust.GetEvents() != events || len(trust.GetKeys()) != 1 {
			t.Errorf("got %v", trust)
		}
	}

	read := must(stored.Overview(t.Context())).GetAlerts().GetItems()[0].GetSeq()
	forged := bytes.Replace(file, []byte("shadow"), []byte("passwd"), 1)
	session, trust := open(forged, options)
	if trust.GetVerdict() != "altered" || trust.GetBrokenSeq() != read || trust.GetSigner() != "" || must(session.Card(t.Context())).GetEvents() != events {
		t.Errorf("with event %d changed, got %v", read, trust)
	}
	if _, trust := open(forged, verify.Options{}); trust.GetVerdict() != "altered" || trust.BrokenSeq == nil || trust.GetBrokenSeq() > read {
		t.Errorf("without keys, got %v", trust)
	}

	session, trust = open(rezip(file, "details", func(b []byte) []byte { return b[:len(b)/2] }), options)
	if card := must(session.Card(t.Context())); card.GetEvents() != trust.GetBrokenSeq() || card.GetEvents() < 900 || card.GetDamage() == "" {
		t.Errorf("with half the details, got %v and %v", card, trust)
	}

	// Only the seal shows this, and it cannot say which of its events changed.
	_, trust = open(rezip(file, "headers", func(b []byte) []byte { return bytes.Replace(b, []byte("session.close"), []byte("session.closf"), 1) }), options)
	if !strings.HasSuffix(trust.GetWhy(), fmt.Sprintf("from event %d on was rewritten", trust.GetBrokenSeq())) {
		t.Errorf("with the last header changed, got %v", trust)
	}

	session, trust = open(file[:len(file)/2], options)
	if card := must(session.Card(t.Context())); trust.GetVerdict() != "altered" || trust.BrokenSeq != nil || card.GetDamage() == "" {
		t.Errorf("with half the file, got %v and %v", card, trust)
	}
}

func BenchmarkSession(b *testing.B) {
	for _, events := range []int{10_000, 1_000_000} {
		b.Run(fmt.Sprint(events), func(b *testing.B) {
			s, file := build(b, events), filepath.Join(b.TempDir(), "index")
			warm := s.session(file)
			must(warm.Overview(b.Context()))
			rows := func(session *Session, request *pb.ListRowsRequest) { must(session.Rows(b.Context(), request)) }
			measure := func(name string, work func(turn uint64)) {
				b.Run(name, func(b *testing.B) {
					b.ReportAllocs()
					for turn := uint64(0); b.Loop(); turn++ {
						work(turn)
					}
				})
			}
			b.Logf("the index takes %d bytes", must(os.Stat(file)).Size())
			measure("index", func(uint64) { must(s.session("").Overview(b.Context())) })
			measure("card", func(uint64) { must(s.session(file).Card(b.Context())) })
			measure("open", func(uint64) {
				session := s.session(file)
				must(session.Overview(b.Context()))
				must(session.Timeline(b.Context(), nil))
				must(session.Processes(b.Context(), nil))
				rows(session, nil)
			})
			measure("scroll", func(turn uint64) { rows(warm, &pb.ListRowsRequest{Offset: turn * 77_777 % uint64(events)}) })
			measure("alerts", func(uint64) { rows(warm, &pb.ListRowsRequest{Filter: &pb.RowFilter{AlertsOnly: true}}) })
			measure("text", func(turn uint64) {
				rows(warm, &pb.ListRowsRequest{Filter: &pb.RowFilter{Text: fmt.Sprint("absent", turn)}})
			})
		})
	}
}
