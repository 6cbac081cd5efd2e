package review

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/glassbox/glassbox/export/internal/timeline"
	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/record"
	pb "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// fill sets every field of m, and every text to the one given.
func fill(m protoreflect.Message, text string) {
	for i := range m.Descriptor().Fields().Len() {
		field := m.Descriptor().Fields().Get(i)
		var value protoreflect.Value
		switch field.Kind() {
		case protoreflect.StringKind:
			value = protoreflect.ValueOf(text)
		case protoreflect.BytesKind:
			value = protoreflect.ValueOf([]byte("/\xff" + text))
		case protoreflect.Uint64Kind:
			value = protoreflect.ValueOf(uint64(2))
		}
		switch {
		case field.IsMap():
			m.Mutable(field).Map().Set(protoreflect.ValueOf(text).MapKey(), protoreflect.ValueOf(text))
		case field.Message() != nil && field.IsList():
			fill(m.Mutable(field).List().AppendMutable().Message(), text)
		case field.Message() != nil:
			fill(m.Mutable(field).Message(), text)
		case value.IsValid() && field.IsList():
			m.Mutable(field).List().Append(value)
		case value.IsValid():
			m.Set(field, value)
		}
	}
}

// bodies returns a detail of each sort, full of text.
func bodies(text string) (details []*pb.Detail) {
	sorts := (&pb.Detail{}).ProtoReflect().Descriptor().Oneofs().ByName("body").Fields()
	for i := range sorts.Len() {
		d := by(2, &pb.Detail{Caller: &pb.Caller{User: text + "2"}})
		fill(d.ProtoReflect().Mutable(sorts.Get(i)).Message(), text)
		details = append(details, d)
	}
	return details
}

func wantVisible(t *testing.T, m proto.Message, longest int) {
	t.Helper()
	_ = protorange.Range(m.ProtoReflect(), func(path protopath.Values) error {
		last := path.Index(-1)
		text, _ := last.Value.Interface().(string)
		if last.Step.Kind() == protopath.MapIndexStep {
			text += last.Step.MapIndex().String()
		}
		if !utf8.ValidString(text) || strings.ContainsFunc(text, escape.Hidden) || len(text) > longest {
			t.Fatalf("%v holds %d bytes: %.200q", path.Path, len(text), text)
		}
		return nil
	})
}

// Every kind meets every sort of detail, since a forged record need not match them.
func TestHostileTextIsShownForWhatItIs(t *testing.T) {
	details := append(bodies("<b>\x1b[2J\u202e\n\u200b"), nil)
	for _, kind := range append(timeline.Kinds(), "new\x1b") {
		s := &script{}
		s.host(event.SessionOpen, details[slices.IndexFunc(details, func(d *pb.Detail) bool { return d.GetSessionOpen() != nil })])
		for _, detail := range details {
			s.add(kind, "a\x1b", event.Success, detail)
			s.add(kind, event.SourceGateway, event.Denied, detail)
		}
		session := s.session()
		wantVisible(t, must(session.Overview(t.Context())), 3*longestText)
		wantVisible(t, must(session.Rows(t.Context(), &pb.ListRowsRequest{PageSize: maxPage})), 2*longestText)
		wantVisible(t, RowOf(s.events[1]), 2*longestText)
		if kind == event.ProcessExec {
			for _, answer := range everything(t.Context(), session) {
				wantVisible(t, answer, 3*longestText)
			}
		}
	}
}

func TestLongTextIsCut(t *testing.T) {
	details := bodies(strings.Repeat("é", 3*longestText))
	for _, kind := range []string{
		event.SessionOpen, event.SessionClose, event.CommandStart, event.ProcessExec, event.FileWrite, event.Finding, event.Limit, event.PackageDownload,
	} {
		s := &script{}
		s.host(kind, details[slices.IndexFunc(details, func(d *pb.Detail) bool { return d.GetSessionOpen() != nil })])
		for _, detail := range details {
			s.host(kind, detail)
		}
		session := s.session()
		for _, answer := range []proto.Message{must(session.Overview(t.Context())), must(session.Rows(t.Context(), nil)), must(session.Processes(t.Context(), nil))} {
			wantVisible(t, answer, 3*longestText)
		}
	}
}

func TestFieldsAreWholeUpToTheirBounds(t *testing.T) {
	s := &script{}
	s.exec(2, 1, append([]string{"sh", "a\xff", strings.Repeat("x", 2*longestValue)}, make([]string, 2*maxFields)...)...)
	got := map[string]string{}
	for _, fact := range must(s.session().Row(t.Context(), 0)).GetFields() {
		got[fact.GetLabel()] = fact.GetText()
	}
	if got["process.pid"] != "102" || got["exec.sha256"] != "ab" || got["exec.argv[1]"] != `a\xff` ||
		!strings.HasSuffix(got["exec.argv[2]"], "[cut: 131072 bytes in all]") || len(got) != maxFields+1 || got["…"] == "" {
		t.Errorf("got %d fields: %.40v", len(got), got)
	}
}

func TestAHugePolicyIsShortenedAndSaysSo(t *testing.T) {
	s := &script{}
	s.open(&pb.SessionOpen{Policy: &pb.Policy{Reads: &pb.ReadPolicy{Sensitive: slices.Repeat([]string{"/a"}, 10_000)}, Mask: []string{"last"}}})
	lines := must(s.session().Overview(t.Context())).GetPolicy()
	if len(lines) > maxListed+5 || !strings.Contains(lines[0], "shortened") || lines[len(lines)-1] != "  - last" {
		t.Errorf("got %q", lines)
	}
}

func TestAFloodOfKindsAndWildTimesAreStillCounted(t *testing.T) {
	s := &script{}
	for i := range 2 * maxKinds {
		s.host(fmt.Sprint("kind", i), &pb.Detail{})
	}
	s.file(2, event.FileRead, "/etc/shadow")
	s.events[0].Time, s.events[1].Time = time.Unix(0, math.MaxInt64), time.Unix(0, math.MinInt64)
	session := s.session()
	counts := must(session.Timeline(t.Context(), &pb.GetTimelineRequest{Buckets: 4})).GetLanes()
	if !slices.Equal(counts[0].GetEvents(), []uint32{1, 0, 2*maxKinds - 2, 1}) || !slices.Equal(counts[2].GetAlerts(), []uint32{0, 0, 1, 0}) {
		t.Errorf("got %v", counts)
	}
}

func TestReadingStopsAtTheLimits(t *testing.T) {
	for limit, crowd := range map[string]func(*builder){
		"16777216 events":   func(b *builder) { b.events.time = make([]int64, maxEvents) },
		"4194304 processes": func(b *builder) { b.top = make([]uint32, maxProcesses) },
	} {
		s, b := story(), newBuilder([16]byte{}, "")
		crowd(b)
		s.events[0].Seq = uint64(b.size())
		err := b.read(t.Context(), func(ctx context.Context, _ uint64) iter.Seq2[record.Event, error] { return s.source(ctx, 0) })
		if err == nil || !strings.Contains(err.Error(), limit) {
			t.Errorf("got %v, want a limit of %s", err, limit)
		}
	}
}
