//go:build unix

package feed

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/parcel"
)

const batchBytes, batchSeals = 4 << 20, 500

// Local reads one host's ledger. Its cursor is a place in the host log.
type Local struct{ Records *ledger.Ledger }

// cursorPrefix ties a cursor to its log.
func cursorPrefix(g *ledger.Log) string {
	name := sha256.Sum256([]byte(g.Origin()))
	return fmt.Sprintf("ledger1.%x.", name[:8])
}

func (l Local) open(cursor string) (g *ledger.Log, index uint64, err error) {
	if g, err = l.Records.ReadLog(); err != nil || cursor == "" {
		return g, 0, err
	}
	digits, ours := strings.CutPrefix(cursor, cursorPrefix(g))
	if index, err = strconv.ParseUint(digits, 10, 64); err != nil || !ours || index > g.Size() {
		return nil, 0, ErrCursor
	}
	return g, index, nil
}

// Behind implements Source.
func (l Local) Behind(_ context.Context, cursor string) (uint64, error) {
	g, index, err := l.open(cursor)
	if err != nil {
		return 0, err
	}
	return g.Size() - index, nil
}

// Read implements Source. A finding stands for a seal that is damaged.
func (l Local) Read(ctx context.Context, cursor string, tenants []string) (batch Batch, _ error) {
	g, index, err := l.open(cursor)
	if err != nil {
		return batch, err
	}
	for size, end := 0, min(g.Size(), index+batchSeals); index < end && size < batchBytes && ctx.Err() == nil; index++ {
		// Whose a seal is may be unknown too, and then only those who read everything are told.
		var whose *parcel.Parcel
		p, err := g.Parcel(index, func(p *parcel.Parcel) bool {
			whose = p
			return len(tenants) == 0 || slices.Contains(tenants, p.Charter.Tenant)
		})
		switch {
		case errors.Is(err, ledger.ErrDamaged) && (whose != nil || len(tenants) == 0):
			message := fmt.Sprintf("the events of entry %d of the host log are damaged on the host", index)
			e := Finding(sha256.Sum256([]byte(g.Origin()+message)), time.Now(), "damaged", message)
			if e.Host = g.Origin(); whose != nil {
				e.Stream, e.Tenant = whose.Charter.Stream, whose.Charter.Tenant
			}
			batch.Events = append(batch.Events, e)
		case errors.Is(err, ledger.ErrDamaged), err == nil && p == nil:
		case err != nil:
			return batch, err
		default:
			for _, e := range p.Events {
				batch.Events, size = append(batch.Events, Event{e, p.Charter.Origin, p.Charter.Tenant, p.Seal.Number}), size+len(e.Encoded)+len(e.Detail)
			}
		}
	}
	batch.Cursor, batch.More = fmt.Sprint(cursorPrefix(g), index), index < g.Size()
	return batch, ctx.Err()
}
