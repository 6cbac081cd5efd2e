package ship

import (
	"context"
	"slices"
	"time"

	"github.com/glassbox/glassbox/export/internal/bus"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/parcel"
)

// vouchEvery spaces out cosigned checkpoints, each of which ClickHouse keeps.
const vouchEvery = time.Second

// vouched is how far the cosigned checkpoints have been sent. They follow the
// log, and need no cursor of their own: each new process sends the newest again.
type vouched struct {
	looked time.Time
	// size is the log's at that time.
	size uint64
	sent map[string]bool
}

func (s *Shipper) sendNewlyVouched(ctx context.Context, g *ledger.Log, v *vouched) error {
	if time.Since(v.looked) < vouchEvery {
		return nil
	}
	sent := map[string]bool{}
	for from, more := min(v.size, g.Size()), true; more; from += parcel.MaxPiece {
		to := min(from+parcel.MaxPiece, g.Size())
		pieces, err := g.VouchedPieces(from, to)
		if err != nil {
			return err
		}
		clear(sent)
		pieces = slices.DeleteFunc(pieces, func(piece *parcel.Piece) bool {
			sent[string(piece.Checkpoint)] = true
			return v.sent[string(piece.Checkpoint)]
		})
		if err := s.sendPieces(ctx, g, pieces...); err != nil {
			return err
		}
		more = to < g.Size()
	}
	*v = vouched{time.Now(), g.Size(), sent}
	return nil
}

func (s *Shipper) sendPieces(ctx context.Context, g *ledger.Log, pieces ...*parcel.Piece) error {
	if len(pieces) == 0 {
		return nil
	}
	messages := make([]bus.Message, len(pieces))
	for i, piece := range pieces {
		messages[i] = bus.Message{Key: []byte(g.Origin()), Value: piece.Encode()}
	}
	return s.Bus.Send(ctx, messages)
}
