package ledger

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"time"

	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/store"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
)

// Info describes a stream at one moment.
type Info struct {
	ID     record.StreamID
	Tenant string
	// Session is false for a tenant's own stream.
	Session bool
	// Closed means that the stream has its final seal.
	Closed bool
	// Count is how many events are durable, and Sealed how many are sealed.
	Count, Sealed uint64
	Seals         uint64
	// Opened and LastSealed are the times of the first and the newest seal.
	Opened, LastSealed time.Time
}

// Last returns the session that was created last, or ErrNotFound.
func (l *Ledger) Last() (record.StreamID, error) {
	id, err := readID(l.path(lastFile))
	if errors.Is(err, fs.ErrNotExist) {
		return id, fmt.Errorf("last session %w: nothing has run in %s yet", ErrNotFound, l.dir)
	}
	return id, err
}

// snapshot is a stream as a reader finds it.
type snapshot struct {
	*store.Seals
	// end is the last position known to be durable.
	end chain.Position
	// unclaimed means that neither an owner nor Recover will write to it again.
	unclaimed bool
}

func (l *Ledger) snapshot(id record.StreamID) (*snapshot, error) {
	// The claim outlasts the final seal, so it is read before the seals are.
	s := &snapshot{}
	claim, err := os.Open(l.path(openFolder, id.String()))
	if err == nil {
		s.end, err = store.ReadMark(claim)
		err = errors.Join(err, claim.Close())
	}
	if s.unclaimed = errors.Is(err, fs.ErrNotExist); err != nil && !s.unclaimed {
		return nil, err
	}
	exists, err := store.Exists(l.streamDir(id))
	if err != nil {
		return nil, err
	}
	if !exists && s.end.Count == 0 {
		return nil, fmt.Errorf("session %s %w in %s", id, ErrNotFound, l.dir)
	}
	if s.Seals, err = store.OpenSeals(l.streamDir(id)); err != nil {
		return nil, err
	}
	if s.end.Count <= s.Last.Count {
		s.end = s.Last.At
	}
	return s, nil
}

// cut reports a session that lost its end, which must not pass for a live one.
func (s *snapshot) cut() error {
	if s.unclaimed && s.Charter.Role == wire.Session && !s.Last.Final {
		return fmt.Errorf("%w: session %s has ended, but has no final seal", ErrDamaged, s.Charter.Stream)
	}
	return nil
}

// Info describes a stream, whichever process is writing it.
func (l *Ledger) Info(id record.StreamID) (Info, error) {
	s, err := l.snapshot(id)
	if err != nil {
		return Info{}, err
	}
	defer s.Close()
	opening, err := s.At(0)
	if err != nil {
		return Info{}, err
	}
	return Info{
		ID: id, Tenant: s.Charter.Tenant, Session: s.Charter.Role == wire.Session, Closed: s.Last.Final,
		Count: s.end.Count, Sealed: s.Last.Count, Seals: s.Last.Number + 1,
		Opened: time.Unix(0, opening.Time).UTC(), LastSealed: time.Unix(0, s.Last.Time).UTC(),
	}, s.cut()
}

// Events yields a stream's events from the number fromSeq up to the last that
// was durable when it began. To follow a session, call Info and then Events
// until Info says that it is closed. Damage ends the sequence with an error.
func (l *Ledger) Events(id record.StreamID, fromSeq uint64) iter.Seq2[record.Event, error] {
	return func(yield func(record.Event, error) bool) {
		s, err := l.snapshot(id)
		if err != nil {
			yield(record.Event{}, err)
			return
		}
		defer s.Close()
		wanted, erased := true, l.erasedIn(id)
		err = s.Events(fromSeq, s.end, func(e record.Event) bool {
			wanted = yield(erased.blank(e), nil)
			return wanted
		})
		if err == nil {
			err = s.cut()
		}
		if err != nil && wanted {
			yield(record.Event{}, err)
		}
	}
}
