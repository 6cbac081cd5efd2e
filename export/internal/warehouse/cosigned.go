package warehouse

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/note"

	"github.com/glassbox/glassbox/ledger/record"
)

// signatures returns the id of the host's key on a checkpoint, and how many others
// signed. Which of those are genuine is for each verifier to say, by the keys it trusts.
func signatures(checkpoint []byte, host string) (key, others uint32) {
	_, err := note.Open(checkpoint, note.VerifierList())
	if unverified, ok := errors.AsType[*note.UnverifiedNoteError](err); ok {
		for _, line := range unverified.Note.UnverifiedSigs {
			if line.Name == host {
				key = line.Hash
			} else {
				others++
			}
		}
	}
	return key, others
}

func (w *Warehouse) storeCosigned(ctx context.Context, pieces []Arrival) error {
	pieces = slices.DeleteFunc(slices.Clone(pieces), func(a Arrival) bool {
		_, others := signatures(a.Piece.Checkpoint, a.Checked.Origin)
		return others == 0
	})
	return insert(ctx, w, "cosigned", pieces, func(a *Arrival) []any {
		key, others := signatures(a.Piece.Checkpoint, a.Checked.Origin)
		return []any{a.Checked.Origin, uint64(a.Checked.Tree.N), others, key, a.Piece.Checkpoint}
	})
}

// moveToCosigned goes back to a cosigned checkpoint that covers a leaf and all of an annex,
// if there is one. Like the host, it prefers more signers, then the key in use, then the first.
func (g *hostLog) moveToCosigned(ctx context.Context, leaf uint64, annex record.StreamID) error {
	host := "host = " + literal(g.host)
	key, _ := signatures(g.checkpoint, g.host)
	covering := fmt.Sprintf("%s AND size <= %d AND size > greatest(%d, (SELECT max(leaf) FROM $.seals WHERE session = %s AND %[1]s))",
		host, g.tree.N, leaf, quoted(annex))
	return g.moveTo(ctx, fmt.Sprintf("SELECT any(checkpoint) FROM $.cosigned WHERE %s AND (size, signers, key_id) IN "+
		"(SELECT size, signers, key_id FROM $.cosigned WHERE %s ORDER BY signers DESC, key_id != %d, size LIMIT 1)", host, covering, key))
}
