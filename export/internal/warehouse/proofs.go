package warehouse

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	formats "github.com/transparency-dev/formats/log"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/ledger/parcel"
	"github.com/glassbox/glassbox/ledger/record"
)

// hostLog is a host's log at one checkpoint, as far as it has been read.
type hostLog struct {
	w          *Warehouse
	host       string
	checkpoint []byte
	tree       tlog.Tree
	known      map[int64]tlog.Hash
}

// hostLog returns the log at its newest checkpoint, and checks no signature. Its tree is empty if no piece has arrived.
func (w *Warehouse) hostLog(ctx context.Context, host string) (*hostLog, error) {
	g := &hostLog{w: w, host: host, known: map[int64]tlog.Hash{}}
	return g, g.moveTo(ctx, "SELECT argMax(checkpoint, size) FROM $.checkpoints WHERE host = "+literal(host))
}

// moveTo puts the log at the checkpoint that a query gives, unless that is empty.
func (g *hostLog) moveTo(ctx context.Context, query string) error {
	var signed string
	if err := g.w.one(ctx, query, &signed); err != nil || signed == "" {
		return err
	}
	var c formats.Checkpoint
	if _, err := c.Unmarshal([]byte(signed)); err != nil || len(c.Hash) != tlog.HashSize || c.Size > 1<<60 {
		return fmt.Errorf("%w: the checkpoint of %s cannot be read", ErrIncomplete, g.host)
	}
	g.checkpoint, g.tree = []byte(signed), tlog.Tree{N: int64(c.Size), Hash: tlog.Hash(c.Hash)}
	return nil
}

// fetch reads the hashes at places. Those that are not there stay unknown.
func (g *hostLog) fetch(ctx context.Context, places []int64) error {
	for chunk := range slices.Chunk(places, 20_000) {
		var place int64
		var hash string
		query := fmt.Sprintf("SELECT place, hash FROM $.log_hashes WHERE host = %s AND place IN %s",
			literal(g.host), list(chunk, func(n int64) string { return strconv.FormatInt(n, 10) }))
		if err := g.w.each(ctx, query, []any{&place, &hash}, func() error {
			g.known[place] = tlog.Hash([]byte(hash))
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// with runs compute twice: to learn which hashes it needs, and then with them.
// That makes one query of what would be one for each proof.
func (g *hostLog) with(ctx context.Context, compute func(tlog.HashReader) error) error {
	needed := map[int64]bool{}
	_ = compute(tlog.HashReaderFunc(func(places []int64) ([]tlog.Hash, error) {
		for _, place := range places {
			needed[place] = true
		}
		return make([]tlog.Hash, len(places)), nil
	}))
	clear(g.known)
	if err := g.fetch(ctx, slices.Collect(maps.Keys(needed))); err != nil {
		return err
	}
	return compute(tlog.HashReaderFunc(func(places []int64) (hashes []tlog.Hash, _ error) {
		for _, place := range places {
			hash, found := g.known[place]
			if !found {
				return nil, fmt.Errorf("%w: part of the log of %s is missing; 'glassbox pipeline replay' there sends it again", ErrIncomplete, g.host)
			}
			hashes = append(hashes, hash)
		}
		return hashes, nil
	}))
}

// prove returns seals with their proofs, which it does not check.
func (g *hostLog) prove(ctx context.Context, seals []storedSeal) ([]parcel.ProvenSeal, error) {
	proven := make([]parcel.ProvenSeal, len(seals))
	return proven, g.with(ctx, func(hashes tlog.HashReader) error {
		for i, s := range seals {
			if proven[i] = (parcel.ProvenSeal{Seal: s.Seal, Index: s.leaf}); s.leaf >= uint64(g.tree.N) {
				continue
			}
			proof, err := tlog.ProveRecord(g.tree.N, int64(s.leaf), hashes)
			if err != nil {
				return err
			}
			for _, h := range proof {
				proven[i].Proof = append(proven[i].Proof, record.Hash(h))
			}
		}
		return nil
	})
}

// bundled returns as much of a history as the checkpoint covers.
func (g *hostLog) bundled(ctx context.Context, seals []storedSeal) (*parcel.Stream, error) {
	if beyond := slices.IndexFunc(seals, func(s storedSeal) bool { return s.leaf >= uint64(g.tree.N) }); beyond == 0 {
		return nil, fmt.Errorf("%w: the checkpoint over %s has not arrived yet; try again in a moment", ErrIncomplete, seals[0].Stream)
	} else if beyond > 0 {
		seals = seals[:beyond]
	}
	proven, err := g.prove(ctx, seals)
	if err == nil && slices.ContainsFunc(proven, func(s parcel.ProvenSeal) bool { return !s.In(g.tree) }) {
		err = fmt.Errorf("%w: the seals of %s are not in the stored log of %s", ErrIncomplete, seals[0].Stream, g.host)
	}
	return &parcel.Stream{Charter: seals[0].stream.Charter, Seals: proven, Events: g.w.eventsOf(ctx, seals)}, err
}

// WriteBundle needs nothing of the session's host.
func (w *Warehouse) WriteBundle(ctx context.Context, to io.Writer, id record.StreamID) error {
	checkpoint, main, annex, err := w.Contents(ctx, id)
	if err != nil {
		return err
	}
	return parcel.WriteBundle(to, checkpoint, main, annex)
}
