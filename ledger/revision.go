package ledger

import (
	"errors"

	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/record"
)

// Revision grows whenever an erasure, by any process, changes what Events gives
// of a stream, and before Sweep names it. Ask for it before reading the events.
func (l *Ledger) Revision(id record.StreamID) (uint64, error) {
	annex, err := l.snapshot(chain.AnnexID(id))
	if errors.Is(err, ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer annex.Close()
	// Readers go by an erasure only once it is logged, which is later than its seal.
	return annex.Last.Number + annex.Logged, nil
}
