package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger/record"
)

// parkedFolder has a note for each open session that has no owner on purpose.
const parkedFolder = "ledger/parked"

// Park seals the stream, waits for a checkpoint over it, and lets go of it
// without ending it: Recover leaves it alone, and Unpark gives it a new owner.
// After an error it is let go of too, and Recover closes it.
func (s *Stream) Park(ctx context.Context) (Receipt, error) {
	s.end(func() (Receipt, error) {
		receipt, err := s.Receipt(ctx)
		if err != nil {
			return Receipt{}, err
		}
		l := s.ledger
		if err := errors.Join(s.writer.SyncLeaves(), l.disk.Sync(s.claim), l.disk.MkdirAll(l.path(parkedFolder))); err != nil {
			return Receipt{}, explain(err)
		}
		return receipt, explain(l.writeNote(l.path(parkedFolder, s.id.String()), "stream", s.id.String()))
	})
	return s.final, s.ended
}

// Parked reports whether a session is between Park and Unpark.
func (l *Ledger) Parked(id record.StreamID) bool {
	_, err := os.Stat(l.path(parkedFolder, id.String()))
	return err == nil
}

// Unpark returns a parked session's stream, which goes on where it stopped. The
// caller must Close or Park it; if the process dies first, Recover closes it.
func (l *Ledger) Unpark(ctx context.Context, id record.StreamID) (*Stream, error) {
	if err := l.writable(); err != nil {
		return nil, err
	}
	claim, err := l.claimParked(ctx, id)
	if err != nil {
		return nil, err
	}
	s, _, err := l.reopen(ctx, id, claim)
	if s == nil {
		durable.Release(claim)
		if err == nil || errors.Is(err, ErrDamaged) {
			// Nothing is left to come back to.
			err = errors.Join(fmt.Errorf("%w: session %s cannot go on", ErrDamaged, id), err, l.forgetParking(id))
		}
		return nil, explain(err)
	}
	if err := l.forgetParking(id); err != nil {
		_ = s.abandon() // It has nothing new to seal.
		return nil, explain(err)
	}
	return s, nil
}

func (l *Ledger) forgetParking(id record.StreamID) error {
	return errors.Join(l.disk.RemoveAll(l.path(parkedFolder, id.String())), l.disk.SyncPath(l.path(parkedFolder)))
}

// claimParked waits out a Recover, which holds the claim while it looks.
func (l *Ledger) claimParked(ctx context.Context, id record.StreamID) (*os.File, error) {
	for l.Parked(id) {
		claim, err := os.OpenFile(l.path(openFolder, id.String()), os.O_RDWR, 0)
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err == nil {
			claim, err = lockClaim(claim)
		}
		if err != nil || claim != nil && l.Parked(id) {
			return claim, err
		}
		if claim != nil {
			durable.Release(claim)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil, fmt.Errorf("parked session %s %w", id, ErrNotFound)
}
