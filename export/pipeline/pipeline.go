// Package pipeline takes the record beyond its host: through Kafka into
// ClickHouse, and on to SIEMs. docs/pipeline.md is its manual.
//
// Each hop delivers at least once, from a durable cursor. Whatever runs until
// its context ends outlasts outages, and then returns nil.
package pipeline

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/glassbox/glassbox/export/internal/bus"
	"github.com/glassbox/glassbox/export/internal/feed"
	"github.com/glassbox/glassbox/export/internal/ingest"
	"github.com/glassbox/glassbox/export/internal/ship"
	"github.com/glassbox/glassbox/export/internal/sink"
	"github.com/glassbox/glassbox/export/internal/warehouse"
	"github.com/glassbox/glassbox/internal/settings"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/parcel"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Pipeline is safe for concurrent use.
type Pipeline struct {
	config *glassboxv1.Pipeline
	// dir keeps this machine's cursors.
	dir string
	log *slog.Logger
	// These are nil where they are not configured.
	bus       *bus.Bus
	warehouse *warehouse.Warehouse
}

// Open connects to nothing until it is used. A nil config has no parts.
func Open(config *glassboxv1.Pipeline, dataDir string, log *slog.Logger) (p *Pipeline, err error) {
	p = &Pipeline{config: config, dir: filepath.Join(dataDir, "pipeline"), log: log}
	if config.GetKafka() != nil {
		if p.bus, err = bus.Open(config.GetKafka()); err != nil {
			return nil, settings.At(err, "pipeline", "kafka")
		}
	}
	if config.GetClickhouse() != nil {
		if p.warehouse, err = warehouse.Open(config.GetClickhouse()); err != nil {
			return nil, settings.At(err, "pipeline", "clickhouse")
		}
	}
	return p, nil
}

// Close closes the connections.
func (p *Pipeline) Close() error {
	if p.bus != nil {
		p.bus.Close()
	}
	if p.warehouse != nil {
		return p.warehouse.Close()
	}
	return nil
}

// CheckSinks says why Push would refuse to start.
func (p *Pipeline) CheckSinks() error {
	names := map[string]bool{}
	for i, each := range p.config.GetSinks() {
		err := sink.Check(each)
		if names[each.GetName()] {
			err = fmt.Errorf("another sink is named %s", each.GetName())
		}
		if names[each.GetName()] = true; err != nil {
			return settings.At(err, "pipeline", "sinks", strconv.Itoa(i))
		}
	}
	return nil
}

// need names the first of these settings that is left out.
func (p *Pipeline) need(names ...string) error {
	has := map[string]bool{
		"kafka": p.bus != nil, "clickhouse": p.warehouse != nil, "hosts_file": p.config.GetHostsFile() != "", "sinks": len(p.config.GetSinks()) > 0,
	}
	for _, name := range names {
		if !has[name] {
			return fmt.Errorf("the configuration has no pipeline.%s", name)
		}
	}
	return nil
}

// ended makes the end of ctx no failure, unless the work was meant to finish.
func ended(ctx context.Context, once bool, err error) error {
	if ctx.Err() != nil && !once {
		return nil
	}
	return err
}

func (p *Pipeline) shipper(records *ledger.Ledger) *ship.Shipper {
	return &ship.Shipper{Bus: p.bus, Records: records, Dir: p.dir, Log: p.log}
}

// Ship sends the ledger to Kafka until ctx ends, or with once until all is sent.
func (p *Pipeline) Ship(ctx context.Context, records *ledger.Ledger, once bool) error {
	if err := p.need("kafka"); err != nil {
		return err
	}
	return ended(ctx, once, p.shipper(records).Run(ctx, once))
}

// Period includes Since and not Until. A zero time is no bound.
type Period struct{ Since, Until time.Time }

// Replay sends again the seals that cover a period, of one session unless that is
// zero. It returns how many, and how many have yet to be sent for the first time.
func (p *Pipeline) Replay(ctx context.Context, records *ledger.Ledger, period Period, session record.StreamID) (sent int, unshipped uint64, _ error) {
	if err := p.need("kafka"); err != nil {
		return 0, 0, err
	}
	return p.shipper(records).Replay(ctx, func(each *parcel.Parcel) bool {
		return (session == record.StreamID{} || session == each.Charter.Stream || parcel.AnnexOf(session) == each.Charter.Stream) &&
			!each.Seal.Time.Before(period.Since) && (period.Until.IsZero() || each.Previous.Time.Before(period.Until))
	})
}

func (p *Pipeline) hosts() (*ingest.Hosts, error) {
	hosts := &ingest.Hosts{File: p.config.GetHostsFile()}
	if _, err := hosts.Keys(); err != nil {
		return nil, settings.At(err, "pipeline", "hosts_file")
	}
	return hosts, nil
}

// Ingest is one member of the consumer group, until ctx ends.
func (p *Pipeline) Ingest(ctx context.Context) error {
	if err := p.need("kafka", "clickhouse", "hosts_file"); err != nil {
		return err
	}
	hosts, err := p.hosts()
	if err != nil {
		return err
	}
	return ended(ctx, false, ingest.Run(ctx, p.bus, p.warehouse, hosts, p.log))
}

// source needs records only where there is no ClickHouse.
func (p *Pipeline) source(records *ledger.Ledger) (feed.Source, error) {
	switch {
	case p.warehouse != nil:
		return p.warehouse, nil
	case records == nil:
		return nil, errors.New("there is no ledger in the data folder, and the configuration has no pipeline.clickhouse")
	}
	return feed.Local{Records: records}, nil
}

func (p *Pipeline) sinkDir() string { return filepath.Join(p.dir, "sinks") }

// Push feeds the sinks until ctx ends, or with once until they have caught up.
// One that fails for good does not stop the others.
func (p *Pipeline) Push(ctx context.Context, records *ledger.Ledger, once bool) error {
	if err := errors.Join(p.need("sinks"), p.CheckSinks()); err != nil {
		return err
	}
	source, err := p.source(records)
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, each := range p.config.GetSinks() {
		group.Go(func() error {
			err := sink.Run(ctx, each, source, p.sinkDir(), p.log, once)
			if err != nil && !once {
				p.log.ErrorContext(ctx, "a sink has stopped", "sink", each.GetName(), "error", err)
			}
			return err
		})
	}
	return group.Wait()
}
