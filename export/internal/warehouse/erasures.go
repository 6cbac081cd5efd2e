package warehouse

import (
	"context"
	"fmt"
	"slices"

	"github.com/glassbox/glassbox/ledger/parcel"
	"github.com/glassbox/glassbox/ledger/record"
)

type erasures map[record.StreamID][]parcel.Erasure

func (all erasures) cover(e *record.Event) bool {
	return len(all) > 0 && slices.ContainsFunc(all[e.Stream], func(r parcel.Erasure) bool { return r.Covers(*e) })
}

// applyErasures carries out those among the parcels, and returns all that bind
// the parcels' streams. An annex shares its parent's partition, so no other
// consumer is writing the same rows.
func (w *Warehouse) applyErasures(ctx context.Context, parcels []Arrival) (erasures, error) {
	if len(parcels) == 0 {
		return nil, nil
	}
	for _, a := range parcels {
		annex := a.Parcel.Charter
		for i := 0; annex.Role == parcel.RoleAnnex && i < len(a.Parcel.Events); i++ {
			for _, erasure := range annex.Erasures(a.Parcel.Events[i]) {
				if err := w.erase(ctx, annex.Origin, erasure); err != nil {
					return nil, err
				}
			}
		}
	}
	hosts := map[[2]string]bool{}
	for _, a := range parcels {
		hosts[[2]string{a.Parcel.Charter.Stream.String(), a.Parcel.Charter.Origin}] = true
	}
	all := erasures{}
	var session, host string
	var r parcel.Erasure
	query := "SELECT session, host, first, last FROM $.erasures WHERE session IN " + list(parcels, func(a Arrival) string { return quoted(a.Parcel.Charter.Stream) })
	return all, w.each(ctx, query, []any{&session, &host, &r.First, &r.Last}, func() (err error) {
		// No host can erase another's events.
		if r.Stream, err = record.ParseStreamID(session); hosts[[2]string{session, host}] {
			all[r.Stream] = append(all[r.Stream], r)
		}
		return err
	})
}

// erase first binds what arrives later, then replaces the rows, then destroys the old ones.
func (w *Warehouse) erase(ctx context.Context, host string, r parcel.Erasure) error {
	const kept = "tenant, recency, session, seq, hash, host, role, time, kind, source, outcome, header"
	which := fmt.Sprintf("session = '%s' AND host = %s AND seq BETWEEN %d AND %d AND version < %d", r.Stream, literal(host), r.First, r.Last, erasedOnRecord)
	for _, statement := range []string{
		fmt.Sprintf("INSERT INTO $.erasures (session, host, first, last) SELECT '%s', %s, %d, %d", r.Stream, literal(host), r.First, r.Last),
		fmt.Sprintf("INSERT INTO $.event_rows (%s, version, state) SELECT %[1]s, %d, 'erased' FROM $.event_rows WHERE %s", kept, erasedOnRecord, which),
		"ALTER TABLE $.event_rows DELETE WHERE " + which,
	} {
		if err := w.exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
