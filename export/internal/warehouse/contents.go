package warehouse

import (
	"context"
	"fmt"
	"time"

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
	if err := g.moveToCosigned(ctx, seals[len(seals)-1].leaf, parcel.AnnexOf(id)); err != nil {
		return nil, nil, nil, err
	}
	if last := seals[len(seals)-1]; !last.Final {
		if err := g.awaitSeals(ctx, last.leaf); err != nil {
			return nil, nil, nil, err
		}
		if seals, err = w.history(ctx, id); err != nil {
			return nil, nil, nil, err
		}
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

// sealPatience is how long seals are given to catch up with the log, which travels ahead of them.
const sealPatience = 3 * time.Second

// awaitSeals waits for the seals between a leaf and the checkpoint, while the host's
// are arriving: to whoever reads the log, a bundle that lacks one of its own was cut.
// Seals that never come, as from a host that died, must not keep back what there is.
func (g *hostLog) awaitSeals(ctx context.Context, after uint64) error {
	query := fmt.Sprintf("SELECT uniqExactIf(leaf, leaf > %d AND leaf < %d), countIf(arrived > now64(3) - %d) FROM $.seals WHERE host = %s AND leaf >= %[1]d",
		after, g.tree.N, sealPatience/time.Second, literal(g.host))
	for limit := time.After(sealPatience); ; {
		var between, lately uint64
		if err := g.w.one(ctx, query, &between, &lately); err != nil || lately == 0 || after+1+between >= uint64(g.tree.N) {
			return err
		}
		select {
		case <-limit:
			return nil
		case <-time.After(200 * time.Millisecond):
		}
	}
}
