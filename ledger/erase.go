package ledger

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/caller"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

var (
	// ErrHeld means that a legal hold covers what was to be erased.
	ErrHeld = errors.New("under legal hold")
	// ErrRunning means that a session cannot be erased until it has ended.
	ErrRunning = errors.New("still running")
	// ErrNoEvent means that a Span is not within its stream.
	ErrNoEvent = errors.New("no such events")
)

// sessionsAtOnce is how many sessions' erasures share a checkpoint.
const sessionsAtOnce = 256

// Erasure asks for some of a tenant's details to be destroyed. The caller in
// the context is recorded with it. Repeating one is harmless.
type Erasure struct {
	Tenant string
	// Reason is recorded for good.
	Reason string
	// DryRun only counts.
	DryRun bool
}

// Erased is what an erasure did.
type Erased struct {
	// Events counts the details that were not erased before, and Sessions those that had any.
	Events, Sessions uint64
	// Held sessions were left as they are.
	Held []record.StreamID
}

func privacyEntry(ctx context.Context, kind, ref string, action *glassboxv1.PrivacyAction) (Entry, error) {
	detail, err := proto.Marshal(&glassboxv1.Detail{Caller: caller.Of(ctx), Body: &glassboxv1.Detail_Privacy{Privacy: action}})
	return Entry{Kind: kind, Source: event.SourceAPI, Outcome: event.Success, Detail: detail, ref: ref}, err
}

// eraser is one erasure, under its tenant's privacy lock.
type eraser struct {
	ledger *Ledger
	Erasure
	holds Holds
	done  *Erased
}

// erasing runs work unless a hold covers the whole tenant.
func (l *Ledger) erasing(ctx context.Context, asked Erasure, done *Erased, work func(*eraser) error) error {
	return explain(l.WithHolds(ctx, asked.Tenant, func(holds Holds) error {
		if err := holds.refusal(record.StreamID{}); err != nil {
			return err
		}
		return work(&eraser{l, asked, holds, done})
	}))
}

// Erase destroys the details of some events, or with no spans of all, in a
// session that has ended or in the tenant's own stream. A file that was kept
// as evidence goes with its disk.change event.
func (l *Ledger) Erase(ctx context.Context, asked Erasure, id record.StreamID, only ...Span) (done Erased, _ error) {
	err := l.erasing(ctx, asked, &done, func(e *eraser) error {
		p, err := e.plan(ctx, id, only)
		if err != nil {
			return err
		}
		return e.carryOut(ctx, p)
	})
	return done, err
}

// EraseTenant destroys the details of a tenant's sessions and of its own stream,
// but for those under a hold. It erases nothing while another session runs. A
// damaged session is reported, and does not stop the rest.
func (l *Ledger) EraseTenant(ctx context.Context, asked Erasure) (done Erased, _ error) {
	err := l.erasing(ctx, asked, &done, func(e *eraser) error {
		if err := e.refuseRunning(); err != nil {
			return err
		}
		var passed []error
		seen := map[record.StreamID]bool{}
		for before := uint64(math.MaxUint64); before > 0; {
			listings, next, err := l.Sessions(asked.Tenant, before)
			if err != nil {
				return err
			}
			var ids []record.StreamID
			for _, listing := range listings {
				if !seen[listing.Session] {
					seen[listing.Session], ids = true, append(ids, listing.Session)
				}
			}
			left, err := e.sessions(ctx, ids)
			if err != nil {
				return err
			}
			for _, id := range ids {
				if !errors.Is(left[id], ErrHeld) {
					passed = append(passed, left[id])
				}
			}
			before = next
		}
		own, err := l.TenantStream(asked.Tenant)
		if err != nil {
			return err
		}
		p, err := e.plan(ctx, own, nil)
		if err == nil {
			err = e.carryOut(ctx, p)
		}
		return errors.Join(append(passed, err)...)
	})
	return done, err
}

func (e *eraser) refuseRunning() error {
	claims, err := e.ledger.namesIn(openFolder)
	for _, claim := range claims {
		id, _ := record.ParseStreamID(claim) // A bad one is not found below.
		if info, _ := e.ledger.Info(id); info.Tenant == e.Tenant && !e.holds.Cover(id) {
			return running(id)
		}
	}
	return err
}

func running(id record.StreamID) error {
	return fmt.Errorf("session %s is %w, or paused; destroy it, and erase again", id, ErrRunning)
}

// sessions erases each that it can, and returns why it left the others.
func (e *eraser) sessions(ctx context.Context, ids []record.StreamID) (left map[record.StreamID]error, _ error) {
	left = map[record.StreamID]error{}
	for some := range slices.Chunk(ids, sessionsAtOnce) {
		var plans []plan
		for _, id := range some {
			switch p, err := e.plan(ctx, id, nil); {
			case err == nil:
				plans = append(plans, p)
			case errors.Is(err, ErrHeld):
				left[id], e.done.Held = err, append(e.done.Held, id)
			case errors.Is(err, ErrDamaged), errors.Is(err, ErrRunning):
				left[id] = err
			case errors.Is(err, ErrNotFound):
				left[id] = fmt.Errorf("%w: the tenant's stream lists session %s, and its folder is gone", ErrDamaged, id)
			default:
				return nil, err
			}
		}
		if err := e.carryOut(ctx, plans...); err != nil {
			return nil, err
		}
	}
	return left, nil
}

func (e *eraser) carryOut(ctx context.Context, plans ...plan) error {
	if !e.DryRun {
		if err := e.ledger.carryOut(ctx, plans, e.Reason); err != nil {
			return err
		}
	}
	for _, p := range plans {
		if e.done.Events += p.events.count(); len(p.events) > 0 && p.parent.Role == wire.Session {
			e.done.Sessions++
		}
	}
	return nil
}

// plan reads the whole stream, so that nothing is overwritten in a damaged one.
func (e *eraser) plan(ctx context.Context, id record.StreamID, only []Span) (plan, error) {
	s, err := e.ledger.snapshot(id)
	if err != nil {
		return plan{}, err
	}
	defer s.Close()
	if err := e.admit(ctx, s, only); err != nil {
		return plan{}, err
	}
	named, _, err := e.ledger.erasuresOf(id)
	if err != nil {
		return plan{}, err
	}
	p, picks := plan{parent: s.Charter, target: id}, chooser(only)
	var refusal error
	err = s.Events(0, s.Last.At, func(each record.Event) bool {
		switch {
		case !picks(each) || named[id].contain(each.Seq):
		case s.Charter.Role == wire.Session || !e.holds.need(each):
			p.events = p.events.with(Span{each.Seq, each.Seq})
		case len(only) > 0:
			refusal = fmt.Errorf("event %d is about a session that is %w", each.Seq, ErrHeld)
		}
		return refusal == nil && ctx.Err() == nil
	})
	return p, errors.Join(err, refusal, ctx.Err())
}

func (e *eraser) admit(ctx context.Context, s *snapshot, only []Span) error {
	id, role := s.Charter.Stream, s.Charter.Role
	switch {
	case s.Charter.Tenant != e.Tenant || role != wire.Session && role != wire.Tenant:
		return fmt.Errorf("session %s %w", id, ErrNotFound)
	case e.holds.Cover(id):
		return e.holds.refusal(id)
	case role == wire.Session && !s.unclaimed:
		return running(id)
	case s.cut() != nil:
		return s.cut()
	}
	for _, span := range only {
		if span.First > span.Last || span.Last >= s.Last.Count {
			return fmt.Errorf("%w: %d to %d, in a stream of %d that counts from 0", ErrNoEvent, span.First, span.Last, s.Last.Count)
		}
	}
	if role == wire.Tenant && !e.DryRun {
		// The seal that was read must be durable before an erasure names its events.
		return e.ledger.appendTenant(ctx, e.Tenant, nil)
	}
	return nil
}

// chooser picks the events in only, or all. It must see them in order.
func chooser(only []Span) func(record.Event) bool {
	chosen, files := setOf(only), map[string]bool{}
	return func(e record.Event) bool {
		switch {
		case len(chosen) == 0:
			return true
		case e.Kind == event.DiskChange:
			files[string(decoded(e).GetDiskChange().GetPath())] = chosen.contain(e.Seq)
		case e.Kind == event.DiskContent && files[string(decoded(e).GetDiskContent().GetPath())]:
			return true
		}
		return chosen.contain(e.Seq)
	}
}

// decoded returns as much of a detail as can be read.
func decoded(e record.Event) *glassboxv1.Detail {
	detail := &glassboxv1.Detail{}
	_ = proto.Unmarshal(e.Detail, detail)
	return detail
}
