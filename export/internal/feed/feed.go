// Package feed is what sinks and SIEMs read: every sealed event, from a cursor
// on, whether that comes from one host's ledger or from ClickHouse.
package feed

import (
	"context"
	"errors"

	"github.com/glassbox/glassbox/ledger/record"
)

// Event is an event with whose it is. A finding of the pipeline has the source
// "pipeline", its id as Hash, and no Encoded header; it may name no stream or tenant.
type Event struct {
	record.Event
	// Host is the origin of the host's log. Either may be empty where a view does not know it.
	Host, Tenant string
	// Seal is the number of the first seal that covers it.
	Seal uint64
}

// Batch holds the events of whole seals, each stream's in order.
type Batch struct {
	Events []Event
	// Cursor is where the next batch begins. It is printable ASCII.
	Cursor string
	// More is false if the source had nothing further.
	More bool
}

// ErrCursor is a cursor that is not of this source.
var ErrCursor = errors.New("the cursor is not from this source")

// Source gives each event at least once.
type Source interface {
	// Read returns a few megabytes at most, and does not wait for more. An empty
	// cursor is the beginning, and no tenants means all.
	Read(ctx context.Context, cursor string, tenants []string) (Batch, error)
	// Behind counts the seals, of any tenant, from a cursor on.
	Behind(ctx context.Context, cursor string) (uint64, error)
}
