package audit

import (
	"bytes"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/export"
	"github.com/glassbox/glassbox/internal/eventfilter"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// filter is a checked EventFilter.
type filter struct{ eventfilter.Filter }

func parseFilter(given *glassboxv1.EventFilter) (f filter, err error) {
	kinds, err := export.ParseKinds(given.GetKinds())
	if err != nil {
		return f, problem.Invalid.Errorf("filter.kinds: %v", err)
	}
	if f.Filter, err = eventfilter.Parse(given, kinds.Match); err != nil {
		return f, problem.Invalid.Errorf("filter.%v", err)
	}
	return f, nil
}

// pick returns the event as the API gives it, or nil if it does not match.
func (f *filter) pick(e record.Event, host string) *glassboxv1.Event {
	if !f.MatchHeader(e.Kind, e.Source, e.Outcome, e.Time) {
		return nil
	}
	detail := &glassboxv1.Detail{}
	if e.State != record.Present || proto.Unmarshal(e.Detail, detail) != nil {
		detail = nil
	}
	if !f.MatchDetail(detail) {
		return nil
	}
	return &glassboxv1.Event{
		StreamId: e.Stream.String(), Seq: e.Seq, Time: timestamppb.New(e.Time),
		Kind: e.Kind, Source: e.Source, Outcome: e.Outcome,
		Hash: bytes.Clone(e.Hash[:]), Detail: detail, EncodedHeader: e.Encoded, Ref: []byte(e.Ref), Host: host,
	}
}
