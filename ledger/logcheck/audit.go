package logcheck

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/glassbox/glassbox/ledger/bundle"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

const (
	maxSessions = 1 << 20
	// clockSlack is how far behind ours the host's clock may be.
	clockSlack = 5 * time.Minute
)

// What a source of bundles can say of one. Any other error ends the audit.
var (
	ErrMissing     = errors.New("there is no bundle of it")
	ErrDamaged     = errors.New("its record is damaged")
	ErrUnavailable = errors.New("its bundle could not be had")
)

// Audit says what to audit.
type Audit struct {
	// Trust is used for every bundle. Its Receipt is not.
	Trust verify.Options
	// Tenant, if set, is whose stream it must be.
	Tenant string
	// Since and Until, if set, bound the time at which a session was listed. Until is excluded.
	Since, Until time.Time
	// Known sessions, and those of Receipts, must be listed by the tenant's stream.
	Known    []record.StreamID
	Receipts []record.Receipt
	// Bundle lends use the bundle of a session or, for the zero id, of the tenant's stream.
	Bundle func(ctx context.Context, id record.StreamID, use func(io.ReaderAt, int64) error) error
	// Live means that bundles are made on request, so each must hold all that
	// the log had when the audit began.
	Live bool
}

// auditing is one run of an Audit.
type auditing struct {
	Audit
	search *search
	// start is the log as it was before any bundle was asked for.
	start   checkpoint
	started time.Time
	stream  verified
	gaps    int
	// subjects are the sessions in the order of their listing; the unlisted come last.
	subjects []*subject
	byID     map[record.StreamID]*subject
}

// Audit checks a tenant's stream against the log, and then each session that it
// lists. It reads the log once. With an error there is no verdict.
func (l *Log) Audit(ctx context.Context, audit Audit) (_ *AuditReport, err error) {
	a := &auditing{Audit: audit, search: newSearch(), started: time.Now(), byID: map[record.StreamID]*subject{}}
	a.Trust.Receipt = nil
	if a.start, err = l.newest(ctx, a.Trust.Keys); err != nil {
		return nil, err
	}
	pinned, err := a.pins()
	if err != nil {
		return nil, err
	}
	err = a.Bundle(ctx, record.StreamID{}, a.readStream)
	if errors.Is(err, ErrMissing) || errors.Is(err, ErrDamaged) {
		return &AuditReport{Stream: Finding{State: Altered, Reasons: []string{err.Error()}}}, nil
	} else if err != nil {
		return nil, fmt.Errorf("the tenant's stream: %w", err)
	}
	if a.stream.claim == nil {
		return &AuditReport{Stream: altered(Altered, &fault{a.stream.report.Where, a.stream.report.Why})}, nil
	}
	for _, s := range pinned {
		if !s.listed {
			a.subjects = append(a.subjects, s)
		}
	}
	for _, s := range a.subjects {
		if err := a.fetch(ctx, s); err != nil {
			return nil, fmt.Errorf("session %s: %w", s.id, err)
		}
	}
	for i := range a.Receipts {
		// A session outside the period has no claim, but its receipt still pins the log.
		c := a.byID[a.Receipts[i].Stream].claim
		if c == nil {
			c = a.stream.claim
		}
		if err := c.addReceipt(&a.Receipts[i], a.Trust.Keys, a.start.origin); err != nil {
			return nil, err
		}
	}
	head, err := l.newest(ctx, a.Trust.Keys)
	if err == nil && head.origin != a.start.origin {
		err = fmt.Errorf("the log was %s, and is now %s", a.start.origin, head.origin)
	}
	if err != nil {
		return nil, err
	}
	a.stream.claim.checkpoints = append(a.stream.claim.checkpoints, a.start.tree)
	found, err := mismatchOf(a.search.run(ctx, l, head))
	if found != nil {
		return &AuditReport{Stream: altered(Altered, found)}, nil
	} else if err != nil {
		return nil, err
	}
	return a.report(head)
}

// pins notes the sessions that the auditor knows of.
func (a *auditing) pins() (pinned []*subject, _ error) {
	pin := func(id record.StreamID) *subject {
		if a.byID[id] == nil {
			a.byID[id] = &subject{id: id}
			pinned = append(pinned, a.byID[id])
		}
		return a.byID[id]
	}
	for _, id := range a.Known {
		pin(id)
	}
	for i := range a.Receipts {
		if _, err := openReceipt(&a.Receipts[i], a.Trust.Keys, a.start.origin); err != nil {
			return nil, err
		}
		pin(a.Receipts[i].Stream)
	}
	return pinned, nil
}

// check verifies one bundle, and holds it to what the log had at the start.
func (a *auditing) check(r io.ReaderAt, size int64) (verified, error) {
	b, err := a.search.verify(r, size, a.Trust)
	if b.claim != nil && a.Live {
		b.claim.due = max(b.claim.due, a.start.tree.N)
	}
	return b, err
}

// readStream verifies the tenant's stream, and takes the period's sessions from its headers.
func (a *auditing) readStream(r io.ReaderAt, size int64) (err error) {
	if a.stream, err = a.check(r, size); err != nil || a.stream.claim == nil {
		return err
	}
	switch got := a.stream.report; {
	case a.stream.role != wire.Tenant:
		return fmt.Errorf("%s is some other stream", got.Session)
	case a.Tenant != "" && got.Tenant != a.Tenant:
		return fmt.Errorf("it is that of %q, not of %q", got.Tenant, a.Tenant)
	case got.Origin != a.start.origin:
		return fmt.Errorf("it is from the log %s, but the log given is %s", got.Origin, a.start.origin)
	}
	b, err := bundle.Open(r, size)
	if err != nil {
		return err
	}
	for e, err := range b.Events() {
		if err != nil {
			return err
		}
		within := !e.Time.Before(a.Since) && (a.Until.IsZero() || e.Time.Before(a.Until))
		if e.Kind == "gap" && within {
			a.gaps++
		} else if e.Kind == "session.listed" {
			if err := a.list(e.Header, within); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *auditing) list(h record.Header, within bool) error {
	const idSize = len(record.StreamID{})
	ref := []byte(h.Ref)
	if len(ref) != idSize+len(record.Hash{}) || record.StreamID(ref) == (record.StreamID{}) {
		return fmt.Errorf("event %d lists no session that this release can read", h.Seq)
	}
	id, charter := record.StreamID(ref), record.Hash(ref[idSize:])
	s := a.byID[id]
	if s == nil && !within {
		return nil
	} else if s == nil {
		s = &subject{id: id}
		a.byID[id] = s
	}
	// Recovery lists a session again if it died before its first event.
	s.twoCharters = s.twoCharters || s.listed && s.charter != charter
	s.listed, s.charter = true, charter
	if within && s.at.IsZero() {
		s.at, a.subjects = h.Time, append(a.subjects, s)
	}
	if len(a.subjects) > maxSessions {
		return fmt.Errorf("it lists over %d sessions in the period; audit a shorter one", maxSessions)
	}
	return nil
}

// fetch verifies a session's bundle, or notes why there is none.
func (a *auditing) fetch(ctx context.Context, s *subject) error {
	err := a.Bundle(ctx, s.id, func(r io.ReaderAt, size int64) error {
		b, err := a.check(r, size)
		if errors.Is(err, verify.ErrNotBundle) {
			return fmt.Errorf("%w: %w", ErrUnavailable, err)
		} else if err != nil {
			return err
		}
		switch got := b.report; {
		case b.claim == nil:
			s.fault = &fault{got.Where, got.Why}
		case got.Session != s.id:
			s.fault = &fault{"charter", fmt.Sprintf("the bundle is of another stream, %s", got.Session)}
		case s.listed && (s.twoCharters || b.charterHash != s.charter):
			s.fault = &fault{"charter", "it is not the one that the tenant's stream lists"}
		case !s.listed && (got.Tenant != a.stream.report.Tenant || got.Origin != a.start.origin || b.role != wire.Session):
			return fmt.Errorf("it is no session of %q in this log", a.stream.report.Tenant)
		default:
			s.claim, s.reasons, s.events, s.erased = b.claim, got.Incomplete, got.Events, got.Erased
		}
		return nil
	})
	if errors.Is(err, ErrMissing) || errors.Is(err, ErrDamaged) || errors.Is(err, ErrUnavailable) {
		s.absence, s.claim = err, a.search.addAbsent(s.id)
		return nil
	}
	return err
}
