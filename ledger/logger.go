package ledger

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/hostlog"
	"github.com/glassbox/glassbox/ledger/internal/store"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
)

const (
	// logDelay lets the seals of many streams share one checkpoint.
	logDelay = 200 * time.Millisecond
	// stopTimeout bounds how long Close waits for another process's lock.
	stopTimeout = 30 * time.Second
)

// logger puts durable seals into the host log, in batches. It learns from each
// stream's files which seals are not logged yet, so it also picks up those of a
// process that died.
type logger struct {
	ledger *Ledger
	log    *hostlog.Log
	// turn is held by whoever is flushing.
	turn   chan struct{}
	wake   chan struct{}
	cancel context.CancelFunc
	done   chan struct{}

	mu      sync.Mutex
	waiting map[record.StreamID]request
}

// request asks for a stream's seals to be logged.
type request struct {
	// seals is how many are known to be durable.
	seals uint64
	// fail stops a session whose seals cannot be logged. Without it, as for a
	// tenant's stream, the request is tried again with the next batch.
	fail func(error)
}

func startLogger(ctx context.Context, l *Ledger, log *hostlog.Log) *logger {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	g := &logger{
		ledger: l, log: log, cancel: cancel, waiting: map[record.StreamID]request{},
		turn: make(chan struct{}, 1), wake: make(chan struct{}, 1), done: make(chan struct{}),
	}
	go g.run(ctx)
	return g
}

func (g *logger) run(ctx context.Context) {
	defer close(g.done)
	for {
		select {
		case <-ctx.Done():
			return
		case <-g.wake:
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(logDelay):
		}
		_ = g.flush(ctx) // Each request is failed or kept for the next flush.
	}
}

func (g *logger) stop() error {
	g.cancel()
	<-g.done
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	return explain(g.flush(ctx))
}

func (g *logger) add(id record.StreamID, r request) {
	g.mu.Lock()
	r.seals = max(r.seals, g.waiting[id].seals)
	g.waiting[id] = r
	g.mu.Unlock()
	signal(g.wake)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (g *logger) snapshot() map[record.StreamID]request {
	g.mu.Lock()
	defer g.mu.Unlock()
	return maps.Clone(g.waiting)
}

// flush settles every request made before it, unless ctx ends first. When it
// returns, each session concerned is either logged or failed.
func (g *logger) flush(ctx context.Context) error {
	if err := g.takeTurn(ctx); err != nil {
		return err
	}
	defer func() { <-g.turn }()
	if len(g.snapshot()) == 0 {
		return nil
	}
	var batch map[record.StreamID]request
	var failures map[record.StreamID]error
	err := hostlog.ErrAgain
	for errors.Is(err, hostlog.ErrAgain) {
		var w *hostlog.Writer
		if w, err = g.log.Lock(ctx); err != nil && ctx.Err() != nil {
			return err
		}
		batch, failures = g.snapshot(), map[record.StreamID]error{}
		if err == nil {
			err = g.write(ctx, w, batch, failures)
			w.Unlock()
		}
	}
	errs := []error{err}
	for id, r := range batch {
		errs = append(errs, failures[id])
		g.settle(id, r, errors.Join(err, failures[id]))
	}
	return errors.Join(errs...)
}

// takeTurn gives up only if it would have to wait, so that a session closed by
// an interrupt is still signed when nothing is in the way.
func (g *logger) takeTurn(ctx context.Context) error {
	select {
	case g.turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case g.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *logger) settle(id record.StreamID, r request, err error) {
	if err != nil {
		if r.fail == nil {
			return
		}
		r.fail(err)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.waiting[id].seals == r.seals {
		delete(g.waiting, id)
	}
}

// unlogged is a run of one stream's seals.
type unlogged struct {
	id     record.StreamID
	first  uint64
	leaves [][]byte
	// shared streams have no recovery to mend their leaves after a power cut.
	shared bool
}

// write logs a batch under one checkpoint. What goes wrong with a single stream
// goes into failures, and does not hold up the rest.
func (g *logger) write(ctx context.Context, w *hostlog.Writer, batch map[record.StreamID]request, failures map[record.StreamID]error) error {
	var runs []unlogged
	var leaves [][]byte
	for id, r := range batch {
		if run, err := g.unlogged(id, r.seals); err != nil {
			failures[id] = err
		} else if len(run.leaves) > 0 {
			runs, leaves = append(runs, run), append(leaves, run.leaves...)
		}
	}
	if len(leaves) == 0 {
		return nil
	}
	g.ledger.noteHints(w.Size(), runs)
	index, err := w.Append(ctx, leaves)
	if err != nil {
		return err
	}
	defer g.ledger.witnessing.offer(w.Size())
	for _, run := range runs {
		count := uint64(len(run.leaves))
		failures[run.id] = store.RecordLeaves(g.ledger.disk, g.ledger.streamDir(run.id), run.first, count, index, run.shared)
		index += count
	}
	return nil
}

func (g *logger) unlogged(id record.StreamID, durable uint64) (unlogged, error) {
	seals, err := store.OpenSeals(g.ledger.streamDir(id))
	if err != nil {
		return unlogged{}, err
	}
	defer seals.Close()
	run := unlogged{id: id, first: seals.Logged, shared: seals.Charter.Role != wire.Session}
	for number := seals.Logged; number < durable; number++ {
		seal, err := seals.At(number)
		if err != nil {
			return unlogged{}, err
		}
		run.leaves = append(run.leaves, chain.Leaf(seal.Seal))
	}
	return run, nil
}
