package logcheck

import (
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

// openReceipt returns the tree of a genuine receipt from a log.
func openReceipt(r *record.Receipt, keys []verify.Key, origin string) (tlog.Tree, error) {
	refuse := func(format string, args ...any) (tlog.Tree, error) {
		return tlog.Tree{}, fmt.Errorf("the receipt of %s: %w", r.Stream, fmt.Errorf(format, args...))
	}
	c, err := openCheckpoint(r.Checkpoint, keys)
	if err != nil {
		return refuse("its checkpoint: %w", err)
	}
	if c.origin != origin {
		return refuse("it is from the log %s, not %s", c.origin, origin)
	}
	seal, err := wire.ParseSeal(r.Seal)
	if err != nil {
		return refuse("its seal: %w", err)
	}
	entry := leaf{tag: tagOf(r.Stream, seal.Number), seal: hash("seal", r.Seal)}
	proof := make(tlog.RecordProof, len(r.Proof))
	for i, h := range r.Proof {
		proof[i] = tlog.Hash(h)
	}
	if r.Index >= uint64(c.tree.N) || tlog.CheckRecord(proof, c.tree.N, c.tree.Hash, int64(r.Index), tlog.RecordHash(entry.encode())) != nil {
		return refuse("it was changed after it was signed")
	}
	return c.tree, nil
}

// addReceipt requires the log to begin with a receipt's checkpoint. The receipt's
// seal is then in the log, where the search meets it.
func (c *claim) addReceipt(r *record.Receipt, keys []verify.Key, origin string) error {
	tree, err := openReceipt(r, keys, origin)
	if err == nil {
		c.checkpoints = append(c.checkpoints, tree)
	}
	return err
}
