// Package ship sends a host's ledger to Kafka, in the order of its log. It
// keeps no queue: whatever is not sent yet is simply still in the ledger.
package ship

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/glassbox/glassbox/export/internal/bus"
	"github.com/glassbox/glassbox/export/internal/retry"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/parcel"
)

const (
	pollEvery             = 100 * time.Millisecond
	roundBytes, roundSize = 8 << 20, 1000
	// patienceOnce is how long a command that is meant to end waits for Kafka.
	patienceOnce = 20 * time.Second
)

// Shipper sends one ledger to one topic.
type Shipper struct {
	Bus     *bus.Bus
	Records *ledger.Ledger
	// Dir keeps the cursor.
	Dir string
	Log *slog.Logger
}

// Run sends until ctx ends, or with once until all is sent. While another
// process ships the same ledger, it waits its turn.
func (s *Shipper) Run(ctx context.Context, once bool) error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(s.cursorFile() + ".lock")
	defer lock.Close()
	locked, err := lock.TryLock()
	if err == nil && !locked && once {
		return errors.New("another process is shipping this ledger; 'glassbox pipeline status' shows how far it is")
	} else if err == nil && !locked {
		s.Log.InfoContext(ctx, "another process is shipping this ledger; waiting to take over")
		_, err = lock.TryLockContext(ctx, time.Second)
	}
	if err != nil {
		return err
	}
	g, err := s.Records.ReadLog()
	if err != nil {
		return err
	}
	at, err := s.Cursor(g.Origin())
	if err != nil {
		return err
	}
	if at.Pieces > g.Size() {
		return fmt.Errorf("%s is past the end of the host log; delete it to send everything again", s.cursorFile())
	}
	cosigned := vouched{size: at.Pieces}
	if before := at.Parcels; once {
		err := retry.Until(ctx, s.Log, "ship", patienceOnce, func() error { return s.catchUp(ctx, &at, &cosigned) })
		if err == nil {
			s.Log.InfoContext(ctx, "sent", "seals", at.Parcels-before, "topic", s.Bus.Topic)
		}
		return err
	}
	for ticks := time.Tick(pollEvery); ; {
		if err := retry.Until(ctx, s.Log, "ship", 0, func() error { return s.catchUp(ctx, &at, &cosigned) }); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticks:
		}
	}
}

func (s *Shipper) catchUp(ctx context.Context, at *Cursor, cosigned *vouched) error {
	g, err := s.Records.ReadLog()
	for everything := func(*parcel.Parcel) bool { return true }; err == nil && at.Parcels < g.Size(); {
		var next Cursor
		if next, _, err = s.round(ctx, g, *at, g.Size(), everything); err == nil {
			*at, err = next, s.save(g.Origin(), next)
		}
	}
	if err != nil {
		return err
	}
	return s.sendNewlyVouched(ctx, g, cosigned)
}

// round sends the next few messages. Pieces go on to the log's end, and parcels up to the index end.
func (s *Shipper) round(ctx context.Context, g *ledger.Log, at Cursor, end uint64, wanted func(*parcel.Parcel) bool) (_ Cursor, parcels int, _ error) {
	if at.Pieces < g.Size() {
		to := min(at.Pieces+parcel.MaxPiece, g.Size())
		piece, err := g.Piece(at.Pieces, to)
		if err == nil {
			err = s.sendPieces(ctx, g, piece)
		}
		if at.Pieces = to; err != nil || to < g.Size() {
			return at, 0, err
		}
	}
	var messages []bus.Message
	for size, first := 0, at.Parcels; at.Parcels < end && size < roundBytes && at.Parcels-first < roundSize; at.Parcels++ {
		p, err := g.Parcel(at.Parcels, wanted)
		if errors.Is(err, ledger.ErrDamaged) {
			// One damaged record must not hold up all later ones. Reconcile names it.
			s.Log.ErrorContext(ctx, "a seal cannot be shipped", "error", err)
			continue
		}
		if err != nil {
			return at, 0, err
		} else if p == nil {
			continue
		}
		// An erasure must not overtake, or be overtaken by, what it erases.
		key := p.Charter.Stream
		if p.Charter.Role == parcel.RoleAnnex {
			key = p.Charter.Parent
		}
		messages = append(messages, bus.Message{Key: []byte(key.String()), Value: p.Encode()})
		size += len(messages[len(messages)-1].Value)
	}
	if len(messages) == 0 {
		return at, 0, nil
	}
	// A replay and the shipper take turns, or the parts of their messages could mix.
	turn := flock.New(s.cursorFile() + ".turn")
	defer turn.Close()
	if _, err := turn.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return at, 0, err
	}
	return at, len(messages), s.Bus.Send(ctx, messages)
}

// Replay sends the log again, and those parcels that wanted picks. It stays
// behind the cursor, since to overtake the shipper would look like a gap.
func (s *Shipper) Replay(ctx context.Context, wanted func(*parcel.Parcel) bool) (parcels int, unshipped uint64, _ error) {
	g, err := s.Records.ReadLog()
	if err != nil {
		return 0, 0, err
	}
	shipped, err := s.Cursor(g.Origin())
	end := min(shipped.Parcels, g.Size())
	for at := (Cursor{}); err == nil && at.Parcels < end; {
		err = retry.Until(ctx, s.Log, "ship", patienceOnce, func() error {
			next, sent, err := s.round(ctx, g, at, end, wanted)
			if err == nil {
				at, parcels = next, parcels+sent
			}
			return err
		})
	}
	if err == nil && end > 0 {
		err = retry.Until(ctx, s.Log, "ship", patienceOnce, func() error { return s.sendNewlyVouched(ctx, g, &vouched{}) })
	}
	return parcels, g.Size() - end, err
}
