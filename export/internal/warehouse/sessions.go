package warehouse

import (
	"context"
	"fmt"
	"time"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/parcel"
	"github.com/glassbox/glassbox/ledger/record"
)

// Summary is a session as its rows' columns have it. No seal was held against them.
type Summary struct {
	ID record.StreamID
	// Opened is the time of its first seal, and First and Last are of its events.
	Opened, First, Last       time.Time
	Events, Denials, Findings uint64
	Closed                    bool
}

// Sessions returns, newest first, about most of a tenant's sessions that opened
// before a time on any host but one. With fewer, there are no more.
func (w *Warehouse) Sessions(ctx context.Context, tenant, exceptHost string, before time.Time, most int) (all []Summary, _ error) {
	if !before.After(earliest) {
		return nil, nil
	} else if before.After(latest) {
		before = latest
	}
	whose := fmt.Sprintf("tenant = %s AND role = 'session' AND host != %s", literal(tenant), literal(exceptHost))
	// Counting distinct numbers makes up for rows that were sent twice, and costs less than FINAL.
	query := fmt.Sprintf(`SELECT session, recency, min(time), max(time), max(seq) + 1,
			uniqExactIf(seq, outcome = %s), uniqExactIf(seq, kind = %s), toBool(max(kind = %s))
		FROM $.event_rows WHERE %s AND recency IN (
			SELECT DISTINCT recency FROM $.event_rows WHERE %[4]s AND seq = 0 AND recency > %d ORDER BY recency LIMIT %d
		) GROUP BY recency, session ORDER BY recency, session`,
		literal(event.Denied), literal(event.Finding), literal(event.SessionClose), whose, -before.UnixNano(), most)
	var s Summary
	var session string
	var recency int64
	err := w.each(ctx, query, []any{&session, &recency, &s.First, &s.Last, &s.Events, &s.Denials, &s.Findings, &s.Closed}, func() (err error) {
		s.Opened = time.Unix(0, -recency)
		s.ID, err = record.ParseStreamID(session)
		all = append(all, s)
		return err
	})
	return all, err
}

// Revision grows once an erasure has been carried out in a session: its annex's
// seal is stored after that.
func (w *Warehouse) Revision(ctx context.Context, id record.StreamID) (revision uint64, _ error) {
	err := w.one(ctx, "SELECT count() FROM $.seals WHERE session = "+quoted(parcel.AnnexOf(id)), &revision)
	return revision, err
}

// Reached returns the place after the last of a host's seals that is stored.
func (w *Warehouse) Reached(ctx context.Context, host string) (leaves uint64, _ error) {
	err := w.one(ctx, "SELECT max(leaf + 1) FROM $.seals WHERE host = "+literal(host), &leaves)
	return leaves, err
}
