package logcheck

import (
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

// openReceipt returns the seal and the tree of a genuine receipt from a log.
func openReceipt(r *record.Receipt, keys []verify.Key, origin string) (wire.Seal, tlog.Tree, error) {
	refuse := func(format string, args ...any) (wire.Seal, tlog.Tree, error) {
		return wire.Seal{}, tlog.Tree{}, fmt.Errorf("the receipt of %s: %w", r.Stream, fmt.Errorf(format, args...))
	}
	c, err := OpenCheckpoint(r.Checkpoint, keys)
	if err != nil {
		return refuse("its checkpoint: %w", err)
	}
	if c.Origin != origin {
		return refuse("it is from the log %s, not %s", c.Origin, origin)
	}
	seal, err := wire.ParseSeal(r.Seal)
	if err != nil {
		return refuse("its seal: %w", err)
	}
	tag, sealHash := tagOf(r.Stream, seal.Number), hash("seal", r.Seal)
	leaf := tlog.RecordHash(append(append([]byte{leafVersion}, tag[:]...), sealHash[:]...))
	proof := make(tlog.RecordProof, len(r.Proof))
	for i, h := range r.Proof {
		proof[i] = tlog.Hash(h)
	}
	if r.Index >= uint64(c.Tree.N) || tlog.CheckRecord(proof, c.Tree.N, c.Tree.Hash, int64(r.Index), leaf) != nil {
		return refuse("it was changed after it was signed")
	}
	return seal, c.Tree, nil
}

// addReceipt requires the log to begin with a receipt's checkpoint. The receipt's
// seal is then in the log, where the search meets it.
func (c *claim) addReceipt(r *record.Receipt, keys []verify.Key, origin string) error {
	_, tree, err := openReceipt(r, keys, origin)
	if err == nil {
		c.checkpoints = append(c.checkpoints, tree)
	}
	return err
}
