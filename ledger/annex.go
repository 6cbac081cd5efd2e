package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/store"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/parcel"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// An erasure leaves a marker, records itself in the annex, waits for the log,
// and destroys what the annex names. It then hands the marker on to Sweep. So
// a marker says only where to look, and the annex alone says what is to go.
const (
	erasingFolder  = "ledger/erasing"
	sweepingFolder = "ledger/sweeping"
)

// plan is the events of a stream, or of its annex, that are not yet on record as erased.
type plan struct {
	parent wire.Charter
	target record.StreamID
	events spans
}

// carryOut needs the tenant's privacy lock. The plans share one checkpoint.
func (l *Ledger) carryOut(ctx context.Context, plans []plan, reason string) error {
	for _, p := range plans {
		if err := l.recordErasure(ctx, p, reason); err != nil {
			return err
		}
	}
	for _, p := range plans {
		if err := l.finishErasure(ctx, p.parent.Stream); err != nil {
			return err
		}
	}
	return nil
}

func (l *Ledger) recordErasure(ctx context.Context, p plan, reason string) error {
	id, annex := p.parent.Stream, chain.AnnexID(p.parent.Stream)
	if err := l.disk.MkdirAll(l.path(erasingFolder)); err != nil {
		return err
	}
	if err := l.writeNote(l.path(erasingFolder, id.String()), "stream", id.String()); err != nil {
		return err
	}
	exists, err := store.Exists(l.streamDir(annex))
	if err != nil || !exists && len(p.events) == 0 {
		return err
	}
	if !exists {
		err := store.Create(l.disk, l.streamDir(annex), wire.Charter{
			Role: wire.Annex, Stream: annex, Origin: l.origin, Tenant: p.parent.Tenant,
			Parent: record.Anchor{Stream: id, Hash: chain.Start(p.parent).Head},
		})
		if err != nil {
			return err
		}
	} else if err := l.settleNames(annex); err != nil {
		return err
	}
	var entries []Entry
	for some := range slices.Chunk(p.events, spansPerReference) {
		action := &glassboxv1.PrivacyAction{Reason: reason, Events: some.count()}
		if p.parent.Role == wire.Session {
			action.SessionId = id.String()
		}
		entry, err := privacyEntry(ctx, event.Erasure, some.reference(p.target), action)
		if err != nil {
			return err
		}
		entries = append(entries, entry)
	}
	return l.appendShared(ctx, annex, entries)
}

// settleNames makes durable an annex whose maker may have died before it did.
func (l *Ledger) settleNames(annex record.StreamID) error {
	return errors.Join(l.disk.SyncPath(l.streamDir(annex)), l.disk.SyncPath(l.path(streamsFolder)))
}

// finishErasure destroys all that a stream's annex names, once that is logged.
func (l *Ledger) finishErasure(ctx context.Context, id record.StreamID) error {
	unlogged := l.logger.flush(ctx) // It may be another stream's failure.
	named, logged, err := l.erasuresOf(id)
	if err == nil && !logged {
		err = errors.Join(fmt.Errorf("the erasure in %s is recorded but not yet signed; repeat it", id), unlogged)
	}
	if err != nil {
		return err
	}
	for target, events := range named {
		seals, err := store.OpenSeals(l.streamDir(target))
		if err != nil {
			return err
		}
		err = seals.Destroy(l.disk, events.contain)
		if seals.Close(); err != nil {
			return err
		}
	}
	return l.handToSweep(id)
}

func (l *Ledger) handToSweep(id record.StreamID) error {
	if err := l.disk.MkdirAll(l.path(sweepingFolder)); err != nil {
		return err
	}
	// With a name of its own, a sweep that began earlier cannot take it for done.
	return l.disk.Rename(l.path(erasingFolder, id.String()), l.path(sweepingFolder, id.String()+"."+rand.Text()))
}

// erasuresOf returns what a stream's annex names, by stream, and whether all of that is logged.
func (l *Ledger) erasuresOf(id record.StreamID) (named map[record.StreamID]spans, logged bool, _ error) {
	annex, err := l.snapshot(chain.AnnexID(id))
	if errors.Is(err, ErrNotFound) {
		return nil, true, nil
	} else if err != nil {
		return nil, false, err
	}
	defer annex.Close()
	charter, err := parcel.ParseCharter(annex.Charter.Encode())
	if err != nil {
		return nil, false, err
	}
	named = map[record.StreamID]spans{}
	err = annex.Events(0, annex.Last.At, func(e record.Event) bool {
		for _, erasure := range charter.Erasures(e) {
			named[erasure.Stream] = append(named[erasure.Stream], Span{erasure.First, erasure.Last})
		}
		return true
	})
	for target, events := range named {
		named[target] = setOf(events)
	}
	return named, annex.Logged > annex.Last.Number, err
}

// erasedIn returns the events of a stream whose erasure is logged. Readers go
// by it, so that files put back from a backup bring no detail back.
func (l *Ledger) erasedIn(id record.StreamID) spans {
	// With a damaged or unfinished annex, the stream is read as it stands.
	if named, logged, err := l.erasuresOf(id); err == nil && logged {
		return named[id]
	}
	return nil
}

// blank returns an event without its detail, if that is in the set.
func (s spans) blank(e record.Event) record.Event {
	if s.contain(e.Seq) {
		e.State, e.Salt, e.Detail = record.Erased, nil, nil
	}
	return e
}

func (l *Ledger) recoverErasures(ctx context.Context) error {
	markers, err := l.namesIn(erasingFolder)
	errs := []error{err}
	for _, marker := range markers {
		if id, err := record.ParseStreamID(marker); err == nil {
			if err := l.recoverErasure(ctx, id); err != nil {
				errs = append(errs, explain(fmt.Errorf("finishing the erasure in %s: %w", id, err)))
			}
		}
	}
	return errors.Join(errs...)
}

func (l *Ledger) recoverErasure(ctx context.Context, id record.StreamID) (err error) {
	defer func() {
		// Like a damaged session, it is reported once.
		if errors.Is(err, ErrDamaged) {
			err = errors.Join(err, l.handToSweep(id))
		}
	}()
	seals, err := store.OpenSeals(l.streamDir(id))
	if err != nil {
		return err
	}
	seals.Close()
	lock, err := l.openPrivacyFolder(seals.Charter.Tenant)
	if err != nil {
		return err
	}
	defer durable.Release(lock)
	if free, err := durable.TryLock(lock); !free {
		return err // The erasure may be under way.
	}
	if _, err := os.Stat(l.path(erasingFolder, id.String())); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	// The marker may outlive an append to the tenant's stream that was never logged.
	if err := l.appendTenant(ctx, seals.Charter.Tenant, nil); err != nil {
		return err
	}
	return l.carryOut(ctx, []plan{{parent: seals.Charter, target: id}}, "")
}

// Sweep passes to sweep the streams in which details were erased, so that it can
// remove what is kept of them outside the ledger. The same streams are passed
// again, by any process, until a call of sweep has returned nil.
func (l *Ledger) Sweep(sweep func([]record.StreamID) error) error {
	markers, err := l.namesIn(sweepingFolder)
	if err != nil {
		return err
	}
	var ids []record.StreamID
	for _, marker := range markers {
		if id, err := record.ParseStreamID(marker[:len(marker)-len(filepath.Ext(marker))]); err == nil {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	if err := sweep(slices.Compact(ids)); err != nil {
		return err
	}
	for _, marker := range markers {
		if err := l.disk.RemoveAll(l.path(sweepingFolder, marker)); err != nil {
			return err
		}
	}
	return nil
}
