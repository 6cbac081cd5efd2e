// Package sink pushes the feed to one receiver, at least once each.
//
// A sink's cursor passes a batch only when the receiver has confirmed each of
// its records, or that record is durably set aside with the reason. It holds one
// batch at a time, however long the receiver is away.
package sink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/glassbox/glassbox/export/internal/feed"
	"github.com/glassbox/glassbox/export/internal/sink/receiver"
	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/internal/escape"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	idlePoll     = 200 * time.Millisecond
	firstBackoff = 500 * time.Millisecond
	// triesOnce is how often in a row a run with once may get nowhere.
	triesOnce = 4
)

// Check finds all that is wrong with config and can be known without the
// network. It reads the credentials and certificates.
func Check(config *glassboxv1.Sink) error {
	_, err := newPlan(config)
	return err
}

// Run feeds the sink until ctx ends, and then returns nil. While another process
// feeds it, Run waits its turn. It fails only for what no retry can mend: bad
// settings, or a cursor that cannot be used.
//
// With once it returns nil only when it has caught up. It then waits for no other
// process, and gives up after a few failed tries.
func Run(ctx context.Context, config *glassboxv1.Sink, source feed.Source, stateDir string, log *slog.Logger, once bool) error {
	plan, err := newPlan(config)
	if err == nil {
		p := &pusher{plan: plan, source: source, store: store{dir: stateDir, name: config.GetName()}, log: log.With("sink", config.GetName()), once: once}
		err = p.run(ctx)
	}
	if err == nil || ctx.Err() != nil && !once {
		return nil
	}
	return fmt.Errorf("sink %s: %w", escape.Line(config.GetName()), err)
}

type pusher struct {
	*plan
	source feed.Source
	store  store
	log    *slog.Logger
	once   bool

	// status is as it is on disk.
	status   Status
	receiver *receiver.Receiver
	// batch is nil between batches.
	batch *batch
	// failures counts the tries in a row that settled nothing.
	failures int
}

// batch is what stands between the cursor and its next place.
type batch struct {
	cursor    string
	more      bool
	unsettled []*receiver.Record
	refusals  []receiver.Refusal
	// recorded is how many records this batch has put in the file of those set aside.
	recorded  uint64
	delivered time.Time
}

func (p *pusher) run(ctx context.Context) error {
	lock, err := p.lock(ctx)
	if err != nil {
		return err
	}
	defer durable.Release(lock)
	if p.status, err = p.store.load(); err != nil {
		return err
	}
	defer p.disconnect()
	for ctx.Err() == nil {
		switch more, err := p.step(ctx); {
		case err == nil && !more && p.once:
			return nil
		case err == nil && !more:
			sleep(ctx, idlePoll)
		case err != nil && ctx.Err() == nil:
			if err := p.backOff(ctx, err); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func (p *pusher) lock(ctx context.Context) (*os.File, error) {
	if err := p.store.disk.MkdirAll(p.store.dir); err != nil {
		return nil, err
	}
	file, err := p.store.disk.Create(p.store.path("lock"))
	if err != nil {
		return nil, err
	}
	for first := true; err == nil; first = false {
		var locked bool
		switch locked, err = durable.TryLock(file); {
		case locked:
			return file, nil
		case err != nil:
		case p.once:
			err = errors.New("another process is feeding it; stop that one first")
		default:
			if first {
				p.log.Warn("another process is feeding this sink; waiting for it to end")
			}
			sleep(ctx, idlePoll)
			err = ctx.Err()
		}
	}
	durable.Release(file)
	return nil, err
}

// step takes one batch as far as it can. After an error, the next call goes on from there.
func (p *pusher) step(ctx context.Context) (more bool, err error) {
	if p.batch == nil {
		read, err := p.source.Read(ctx, p.status.Cursor, p.tenants)
		if err != nil {
			return false, fmt.Errorf("reading events: %w", err)
		}
		p.batch = &batch{cursor: read.Cursor, more: read.More, unsettled: p.records(read.Events)}
	}
	if len(p.batch.unsettled) > 0 {
		if err := p.send(ctx); err != nil {
			p.disconnect()
			return false, err
		}
	}
	if err := p.commit(); err != nil {
		return false, err
	}
	more, p.batch, p.failures = p.batch.more, nil, 0
	return more, nil
}

func (p *pusher) send(ctx context.Context) (err error) {
	if p.receiver == nil {
		if p.receiver, err = p.connect(); err != nil {
			return err
		}
	}
	b := p.batch
	settled := len(b.unsettled)
	refusals, err := p.receiver.Send(ctx, b.unsettled)
	b.refusals = append(b.refusals, refusals...)
	b.unsettled = slices.DeleteFunc(slices.Clone(b.unsettled), func(r *receiver.Record) bool { return r.Settled })
	if settled -= len(b.unsettled); settled > 0 {
		p.failures = 0
	}
	if uint64(settled) > count(refusals) {
		b.delivered = time.Now().UTC()
	}
	return err
}

func count(refusals []receiver.Refusal) (n uint64) {
	for _, refusal := range refusals {
		n += uint64(refusal.Count)
	}
	return n
}

func (p *pusher) disconnect() {
	if p.receiver != nil {
		p.receiver.Close()
		p.receiver = nil
	}
}

func (p *pusher) commit() error {
	b := p.batch
	if len(b.refusals) > 0 {
		if err := p.store.setAside(b.refusals); err != nil {
			return err
		}
		p.log.Error("the receiver refused records for good", "count", count(b.refusals), "reason", b.refusals[0].Reason, "file", p.store.path("set-aside"))
		b.recorded, b.refusals = count(b.refusals), nil
	}
	next := p.status
	next.Cursor, next.Error, next.SetAside = b.cursor, "", next.SetAside+b.recorded
	if !b.delivered.IsZero() {
		next.Delivered = b.delivered
	}
	if p.failures > 0 {
		p.log.Info("the sink works again")
	}
	return p.save(next)
}

func (p *pusher) save(next Status) error {
	if next != p.status {
		if err := p.store.save(next); err != nil {
			return err
		}
	}
	p.status = next
	return nil
}

// backOff records a failure and waits, or returns it if there is no going on.
func (p *pusher) backOff(ctx context.Context, failure error) error {
	lost := errors.Is(failure, feed.ErrCursor)
	if lost {
		failure = fmt.Errorf("%w; go back to the source it read before, or remove %s to send everything again", failure, p.store.path("cursor"))
	}
	next := p.status
	next.Error = escape.Line(failure.Error())
	if err := p.save(next); err != nil {
		p.log.Warn("could not record the sink's failure", "error", err)
	}
	ceiling := min(firstBackoff<<min(p.failures, 20), p.maxBackoff)
	wait := ceiling - rand.N(ceiling/2+1)
	if throttled := (receiver.Throttled{}); errors.As(failure, &throttled) {
		wait = max(wait, throttled.Wait+rand.N(throttled.Wait/10+1))
	}
	if p.failures++; lost || p.once && (p.failures >= triesOnce || wait > time.Minute) {
		return failure
	}
	p.log.Warn("the sink failed, and will try again", "error", next.Error, "wait", wait.Round(time.Millisecond))
	sleep(ctx, wait)
	return nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
