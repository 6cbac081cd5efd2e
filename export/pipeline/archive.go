package pipeline

import (
	"context"
	"io"
	"iter"

	"github.com/glassbox/glassbox/export"
	"github.com/glassbox/glassbox/export/internal/warehouse"
	"github.com/glassbox/glassbox/internal/eventfilter"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

var (
	// ErrNotFound means that nothing of a session has reached ClickHouse.
	ErrNotFound = warehouse.ErrNotFound
	// ErrIncomplete means that ClickHouse lacks, or has altered, part of a record.
	ErrIncomplete = warehouse.ErrIncomplete
)

// Archive reads every host's record from ClickHouse.
type Archive struct{ w *warehouse.Warehouse }

// Archive returns nil if no ClickHouse is configured.
func (p *Pipeline) Archive() *Archive {
	if p.warehouse == nil {
		return nil
	}
	return &Archive{p.warehouse}
}

// Check says why ClickHouse cannot be read.
func (a *Archive) Check(ctx context.Context) error { return a.w.CheckSchema(ctx) }

// Owner returns whose a session is.
func (a *Archive) Owner(ctx context.Context, id record.StreamID) (host, tenant string, _ error) {
	return a.w.Owner(ctx, id)
}

// Tenants returns every tenant of which something is stored, in order.
func (a *Archive) Tenants(ctx context.Context) ([]string, error) { return a.w.Tenants(ctx) }

// Events yields a session's events from a sequence number on, as its seals fix them.
func (a *Archive) Events(ctx context.Context, id record.StreamID, from uint64) iter.Seq2[record.Event, error] {
	return a.w.Events(ctx, id, from)
}

// WriteBundle needs nothing of the session's host.
func (a *Archive) WriteBundle(ctx context.Context, to io.Writer, id record.StreamID) error {
	return a.w.WriteBundle(ctx, to, id)
}

// Place is where a search is: in the session that opened then, in Unix
// nanoseconds, at that event. The zero value is the beginning.
type Place struct {
	Opened int64
	Seq    uint64
}

// Candidate is an event that a search has looked at.
type Candidate struct {
	record.Event
	Host string
	At   Place
	// Matches is false for one that the filter refuses after all. It is yielded
	// so that a caller can bound its work.
	Matches bool
}

// Search goes through a tenant's sessions, newest first. It applies the very
// filter that a search of a ledger does, to the same bytes. A row that cannot be
// read is an ErrIncomplete, and the search goes on.
func (a *Archive) Search(ctx context.Context, tenant string, given *glassboxv1.EventFilter, from Place) iter.Seq2[Candidate, error] {
	return func(yield func(Candidate, error) bool) {
		kinds, filter, err := parseFilter(given)
		if err != nil {
			yield(Candidate{}, err)
			return
		}
		q := warehouse.Query{Tenant: tenant, Kinds: kinds.Names(), Wanted: filter.Wanted()}
		if given.GetSince() != nil {
			q.Since = new(given.GetSince().AsTime())
		}
		if given.GetUntil() != nil {
			q.Until = new(given.GetUntil().AsTime())
		}
		start := warehouse.Place(from)
		if from == (Place{}) {
			start = warehouse.Newest
		}
		for m, err := range a.w.Search(ctx, q, start) {
			if !yield(Candidate{m.Event.Event, m.Host, Place(m.At), err == nil && picks(&filter, m.Event.Event)}, err) {
				return
			}
		}
	}
}

func parseFilter(given *glassboxv1.EventFilter) (export.Kinds, eventfilter.Filter, error) {
	kinds, err := export.ParseKinds(given.GetKinds())
	if err != nil {
		return kinds, eventfilter.Filter{}, err
	}
	filter, err := eventfilter.Parse(given, kinds.Match)
	return kinds, filter, err
}

func picks(filter *eventfilter.Filter, e record.Event) bool {
	return filter.MatchHeader(e.Kind, e.Source, e.Outcome, e.Time) && filter.MatchEncoded(e.Detail)
}
