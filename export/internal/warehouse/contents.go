package warehouse

import (
	"context"
	"fmt"

	"github.com/glassbox/glassbox/ledger/parcel"
	"github.com/glassbox/glassbox/ledger/record"
)

// Contents returns what a session's bundle holds: the checkpoint, the session, and its annex or nil.
func (w *Warehouse) Contents(ctx context.Context, id record.StreamID) (checkpoint []byte, _, _ *parcel.Stream, _ error) {
	seals, err := w.history(ctx, id)
	if err != nil {
		return nil, nil, nil, err
	}
	g, err := w.hostLog(ctx, seals[0].stream.Origin)
	if err != nil {
		return nil, nil, nil, err
	}
	main, err := g.bundled(ctx, seals)
	if err != nil {
		return nil, nil, nil, err
	}
	annex, erased, err := g.annex(ctx, parcel.AnnexOf(id))
	if err != nil {
		return nil, nil, nil, err
	}
	// A bundle with such an event would read as tampered with.
	events := main.Events
	main.Events = func(yield func(record.Event, error) bool) {
		for e, err := range events {
			if err == nil && e.State == record.Erased && !erased.cover(g.host, &e) {
				err = fmt.Errorf("%w: the detail of event %d of %s is gone, and no erasure has arrived for it", ErrIncomplete, e.Seq, id)
			}
			if !yield(e, err) {
				return
			}
		}
	}
	return g.checkpoint, main, annex, nil
}
