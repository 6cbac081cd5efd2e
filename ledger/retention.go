package ledger

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/record"
)

// EraseEnded destroys the details of a tenant's sessions that ended before a
// time, but for those under a hold. It never looks again at a session that it has
// erased. A damaged session is reported, and does not stop the rest.
func (l *Ledger) EraseEnded(ctx context.Context, asked Erasure, before time.Time) (done Erased, _ error) {
	r := retention{before: before, path: l.path(privacyFolder, hashedName(asked.Tenant), "retention"), seen: map[record.StreamID]bool{}}
	// The lock is taken for each batch, so that a hold never waits for a backlog.
	for r.more = true; r.more; {
		if err := l.erasing(ctx, asked, &done, func(e *eraser) error { return r.batch(ctx, e) }); err != nil {
			return done, err
		}
	}
	return done, errors.Join(r.damage...)
}

// retention goes through a tenant's sessions in the order in which they were
// listed. Its bookmark keeps the listings that it passed but could not yet erase.
type retention struct {
	before time.Time
	path   string
	// mark is nil before the first batch.
	mark   *bookmark
	more   bool
	seen   map[record.StreamID]bool
	damage []error
}

func (r *retention) batch(ctx context.Context, e *eraser) error {
	s, err := e.ledger.tenantSnapshot(e.Tenant)
	if err != nil {
		return err
	}
	defer s.Close()
	var listings []record.Event
	if r.mark == nil {
		r.mark = new(readBookmark(r.path, s))
		for _, seq := range r.mark.kept {
			listing, err := s.event(seq)
			if err != nil {
				return err
			}
			listings = append(listings, listing)
		}
	}
	was := bookmark{next: r.mark.next, kept: slices.Clone(r.mark.kept)}
	fresh, err := r.advance(s)
	if err != nil {
		return err
	}
	if err := r.erase(ctx, e, append(listings, fresh...)); err != nil {
		return err
	}
	if e.DryRun || was.next == r.mark.next && slices.Equal(was.kept, r.mark.kept) {
		return nil
	}
	return e.ledger.writeBookmark(r.path, *r.mark)
}

// advance returns the next listings of sessions that began early enough to be due.
func (r *retention) advance(s *snapshot) (listings []record.Event, _ error) {
	now := time.Now()
	err := s.Events(r.mark.next, s.Last.At, func(e record.Event) bool {
		// A time in the future, from a clock that was wrong, must not stop retention until then.
		if !e.Time.Before(r.before) && !e.Time.After(now) {
			return false
		}
		if r.mark.pass(e); e.Kind == event.SessionListed && len(e.Ref) >= len(record.StreamID{}) {
			listings, r.mark.kept = append(listings, e), append(r.mark.kept, e.Seq)
		}
		return len(listings) < sessionsAtOnce
	})
	r.more = len(listings) == sessionsAtOnce
	return listings, err
}

func (r *retention) erase(ctx context.Context, e *eraser, listings []record.Event) error {
	var due []record.StreamID
	places := map[uint64]record.StreamID{}
	for _, listing := range listings {
		id := record.StreamID([]byte(listing.Ref))
		// One that is gone or damaged has no known end, and is not erased below either.
		info, err := e.ledger.Info(id)
		if err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrDamaged) {
			return err
		}
		if !r.seen[id] && (err != nil || info.Closed && info.LastSealed.Before(r.before)) {
			r.seen[id], places[listing.Seq], due = true, id, append(due, id)
		}
	}
	left, err := e.sessions(ctx, due)
	if err != nil {
		return err
	}
	r.mark.kept = slices.DeleteFunc(r.mark.kept, func(seq uint64) bool {
		id, tried := places[seq]
		if errors.Is(left[id], ErrDamaged) {
			r.damage = append(r.damage, left[id])
		}
		return tried && left[id] == nil
	})
	return nil
}
