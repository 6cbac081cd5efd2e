package review

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/glassbox/glassbox/export/internal/timeline"
	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	defaultPage, maxPage = 100, 500
	// longestText is where a line is cut, in bytes.
	longestText = 1024
)

// clip bounds a line that is escaped already.
func clip(line string) string { return timeline.Shorten(line, longestText) }

// shown escapes and bounds a string from the record.
func shown(s string) string { return clip(escape.Text([]byte(s[:min(len(s), longestText+1)]))) }

func pageSize(asked uint32) int { return int(min(cmp.Or(asked, defaultPage), maxPage)) }

// RowOf words an event on its own. Only the row of an exec then names its program.
func RowOf(e record.Event) *glassboxv1.Row {
	d := decoded(e)
	row := worded(d, "", "")
	if exec := d.Detail.GetExec(); exec != nil && happened(d) {
		row.Program = timeline.ProgramName(exec)
	}
	return row
}

func worded(e timeline.Event, opener, replaced string) *glassboxv1.Row {
	words, topic := timeline.Describe(e, opener, replaced), timeline.About(e.Detail)
	row := &glassboxv1.Row{
		SessionId: e.Session.String(), Seq: e.Seq, Time: timestamppb.New(e.Time),
		Kind: shown(e.Kind), Source: shown(e.Source), Outcome: shown(e.Outcome), Lane: lanes[laneOf(e.Kind)],
		Text: clip(words.Text), Note: clip(words.Note), Alert: words.Alert,
		Process: e.Detail.GetProcess().GetId(), Pid: e.Detail.GetProcess().GetPid(),
		Subject: clip(topic.Subject), Rule: clip(topic.Rule), Sha256: clip(hex.EncodeToString(topic.SHA256)), Size: topic.Size,
	}
	if e.Detail == nil {
		row.Absent = e.Absent
	}
	return row
}

// row takes all its context from the index, so it is the same wherever reading began.
func (x *index) row(e timeline.Event) *glassboxv1.Row {
	return x.withActor(worded(e, x.opener, x.replaced(e.Seq)))
}

func bySeq(row *glassboxv1.Row, seq uint64) int { return cmp.Compare(row.GetSeq(), seq) }

func (x *index) withActor(row *glassboxv1.Row) *glassboxv1.Row {
	if process, program := x.actor(row.GetSeq()); row.GetProcess() != 0 {
		row.Pid, row.Program = cmp.Or(row.GetPid(), x.processes.pid[process]), x.programName(process, program)
	}
	return row
}

// Rows returns a stretch of the events that a filter picks.
func (s *Session) Rows(ctx context.Context, request *glassboxv1.ListRowsRequest) (*glassboxv1.ListRowsResponse, error) {
	x, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	picked, err := s.pick(ctx, x, request.GetFilter())
	if err != nil {
		return nil, err
	}
	response := &glassboxv1.ListRowsResponse{Total: picked.below(math.MaxUint64)}
	if response.Offset = min(request.GetOffset(), response.GetTotal()); request != nil && request.FromSeq != nil {
		response.Offset = picked.below(request.GetFromSeq())
	}
	page, room := newBitset(x.size()), pageSize(request.GetPageSize())
	for seq := range picked.after(response.GetOffset()) {
		if i, kept := slices.BinarySearchFunc(x.kept, seq, bySeq); kept {
			response.Rows = append(response.Rows, x.withActor(proto.CloneOf(x.kept[i])))
		} else {
			page.add(seq)
		}
		if room--; room == 0 {
			break
		}
	}
	if err := s.read(ctx, page, func(e record.Event) { response.Rows = append(response.Rows, x.row(decoded(e))) }); err != nil {
		return nil, err
	}
	slices.SortFunc(response.Rows, func(a, b *glassboxv1.Row) int { return bySeq(a, b.GetSeq()) })
	return response, nil
}

// Row returns one event, whole.
func (s *Session) Row(ctx context.Context, seq uint64) (*glassboxv1.GetRowResponse, error) {
	x, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	if seq >= uint64(x.size()) {
		return nil, fmt.Errorf("event %d %w: the record has %d", seq, ErrNotFound, x.size())
	}
	response, wanted := &glassboxv1.GetRowResponse{}, newBitset(x.size())
	wanted.add(seq)
	if err := s.read(ctx, wanted, func(e record.Event) {
		d := decoded(e)
		response.Row, response.Fields, response.Hash = x.row(d), fieldsOf(d.Detail), e.Hash.String()
	}); err != nil {
		return nil, err
	}
	if response.Ancestry, err = s.nodes(ctx, x, x.ancestry(x.events.process[seq])); err != nil {
		return nil, err
	}
	return response, nil
}
