package pipeline

import (
	"context"
	"errors"
	"io"

	"github.com/glassbox/glassbox/ledger/record"
)

// WriteBundleWithout leaves out the details that withheld picks. Unless that is
// nil, announce is told how many before anything is written, and can refuse.
func (a *Archive) WriteBundleWithout(
	ctx context.Context, to io.Writer, id record.StreamID, withheld func(record.Event) bool, announce func(count uint64) error,
) error {
	if withheld == nil {
		return a.WriteBundle(ctx, to, id)
	}
	return errors.New("details cannot be withheld from a bundle that ClickHouse gives; ask the session's own host")
}
