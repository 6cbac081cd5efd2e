package pipeline

import (
	"context"

	"github.com/glassbox/glassbox/ledger"
)

// Unshipped counts the ledger's seals that Kafka has yet to acknowledge.
func (p *Pipeline) Unshipped(records *ledger.Ledger) (seals uint64, _ error) {
	if err := p.need("kafka"); err != nil {
		return 0, err
	}
	g, err := records.ReadLog()
	if err != nil {
		return 0, err
	}
	at, err := p.shipper(records).Cursor(g.Origin())
	return g.Size() - min(at.Parcels, g.Size()), err
}

// Uningested asks Kafka how many messages, of all hosts, ingest has yet to store.
func (p *Pipeline) Uningested(ctx context.Context) (messages int64, _ error) {
	if err := p.need("kafka"); err != nil {
		return 0, err
	}
	return p.bus.Lag(ctx)
}
