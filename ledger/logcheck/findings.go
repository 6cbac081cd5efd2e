package logcheck

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

// State is what an audit found of one stream.
type State string

// The states. Those from Missing on accuse someone.
const (
	Intact     State = "intact"
	Incomplete State = "incomplete"
	// Unchecked is no verdict: the bundle, or enough of the log, could not be had.
	Unchecked State = "unchecked"
	Missing   State = "missing"
	Altered   State = "altered"
	Shortened State = "shortened"
	// Unlisted is a known session that the tenant's stream lacks.
	Unlisted State = "unlisted"
)

// Accuses says whether the state is one that an honest host cannot cause.
func (s State) Accuses() bool { return s != Intact && s != Incomplete && s != Unchecked }

// Finding is the state of one stream, and its grounds.
type Finding struct {
	Stream record.StreamID
	// Listed is the host's time of a session's listing.
	Listed  time.Time
	State   State
	Reasons []string
}

// AuditReport is the result of an audit. If the tenant's stream or the log could
// not be verified at all, only Stream is set.
type AuditReport struct {
	// Stream is of the tenant's own stream, and Report of its bundle alone.
	Stream Finding
	Report verify.Report
	// Through is the host's time up to which that bundle lists sessions.
	Through  time.Time
	Sessions []Finding
	// Events and Erased are counted over the sessions that are intact or incomplete.
	Events, Erased uint64
	Searched       int64
	NotChecked     []string
}

// subject is a session under audit.
type subject struct {
	id                  record.StreamID
	listed, twoCharters bool
	at                  time.Time
	charter             record.Hash

	// After the fetch, either fault or claim is set. With absence, claim has no bundle.
	fault          *fault
	claim          *claim
	absence        error
	reasons        []string
	events, erased uint64
}

func altered(state State, f *fault) Finding {
	return Finding{State: state, Reasons: []string{f.where + ": " + f.why}}
}

func finding(state State, reasons ...string) Finding { return Finding{State: state, Reasons: reasons} }

func (a *auditing) report(head checkpoint) (*AuditReport, error) {
	r := &AuditReport{Report: a.stream.report, Through: a.stream.report.Last.Add(time.Nanosecond), Searched: head.tree.N}
	r.Stream = a.stream.claim.judge(head, a.streamShortfalls(r.Through))
	r.Stream.Stream = a.stream.report.Session
	for _, s := range a.subjects {
		if !s.listed && s.absence != nil && !s.claim.main.began && len(s.claim.checkpoints) == 0 {
			return nil, fmt.Errorf("the log knows no session %s; check its id and its host, and if both are right, the log was rolled back", s.id)
		}
		f := a.judge(s, head)
		f.Stream, f.Listed = s.id, s.at
		if r.Sessions = append(r.Sessions, f); f.State == Intact || f.State == Incomplete {
			r.Events, r.Erased = r.Events+s.events, r.Erased+s.erased
		}
	}
	r.NotChecked = []string{"that the host listed every session that it ran"}
	if len(a.Known)+len(a.Receipts) == 0 {
		r.NotChecked = append(r.NotChecked, "that the host keeps no second stream for this tenant (no known session or receipt was given)")
	} else {
		r.NotChecked = append(r.NotChecked, "that the host keeps no second stream for this tenant, with sessions other than the known ones")
	}
	if outside := len(a.byID) - len(a.subjects); outside > 0 {
		r.NotChecked = append(r.NotChecked, fmt.Sprintf("known sessions that are listed outside the period: %d", outside))
	}
	r.NotChecked = append(append(r.NotChecked, slices.DeleteFunc(a.stream.report.NotChecked, isSecondHistoryNote)...), sameLogNote)
	return r, nil
}

// streamShortfalls leaves out that a tenant's stream has no final seal, and
// what it withholds: a listing is in a header.
func (a *auditing) streamShortfalls(through time.Time) []string {
	reasons := slices.Clone(a.stream.report.Vouching.Lacking)
	if a.gaps > 0 {
		reasons = append(reasons, fmt.Sprintf("gaps declared in the period: %d", a.gaps))
	}
	// A server records each read in this stream, so it has always gone on a little.
	end := a.Until
	if recently := a.started.Add(-clockSlack); a.Live && (end.IsZero() || end.After(recently)) {
		end = recently
	}
	if a.stream.claim.main.later > 0 && (end.IsZero() || end.After(through)) {
		reasons = append(reasons, fmt.Sprintf(
			"its bundle ends at %s, but the log has later seals of it, which may list more sessions: get a new bundle, or end the period there",
			through.Format(time.RFC3339Nano)))
	}
	// An old copy of the log and its bundles looks like a quiet tenant.
	if vouched := a.stream.report.Vouching.ExistedBy; len(reasons) == 0 && (a.Until.After(through) || a.Since.After(through)) {
		reasons = append(reasons, fmt.Sprintf(
			"it ends at %s, so nothing shows the rest of the period: audit through the server once that is over, or end it there",
			through.Format(time.RFC3339Nano)))
	} else if !vouched.IsZero() && end.After(vouched.Add(time.Minute)) {
		reasons = append(reasons, fmt.Sprintf(
			"others vouch for it only up to %s, so later sessions may be hidden: audit through the server, or end the period there",
			vouched.UTC().Format(time.RFC3339)))
	}
	return reasons
}

// judge gives the state of a stream whose bundle is sound by itself.
func (c *claim) judge(head checkpoint, shortfalls []string) Finding {
	if f := c.contradiction(); f != nil {
		return altered(Altered, f)
	}
	if f := c.shortened(); f != nil {
		return altered(Shortened, f)
	}
	if err := c.beyond(head); err != nil {
		return finding(Unchecked, err.Error())
	}
	if len(shortfalls) > 0 {
		return finding(Incomplete, shortfalls...)
	}
	return finding(Intact)
}

func (a *auditing) judge(s *subject, head checkpoint) Finding {
	if s.fault != nil {
		return altered(Altered, s.fault)
	}
	t, shortfalls := s.claim.main, s.reasons
	if s.absence == nil {
		shortfalls = append(shortfalls, s.claim.outdated()...)
	}
	f := s.claim.judge(head, shortfalls)
	switch {
	case f.State.Accuses():
		return f
	// A session is listed before its first seal is logged.
	case !s.listed && t.began && t.beganAt < a.stream.claim.due && s.absence == nil:
		return finding(Unlisted, "it is this tenant's, but this stream does not list it: the host keeps a second stream for the tenant, or none for this session")
	case !s.listed && t.began && t.beganAt < a.stream.claim.due:
		return finding(Unlisted, "the log has its seals, but this stream does not list it and "+s.absence.Error()+": if it is this tenant's, the host kept a second stream")
	case f.State == Unchecked:
		return f
	case !s.listed:
		return finding(Incomplete, "it began after the bundle of the tenant's stream was made")
	case s.absence == nil:
		return f
	case !t.began:
		return finding(Incomplete, "it is listed, but the log has no seal of it: it is starting, or its host stopped before the first")
	case errors.Is(s.absence, ErrMissing):
		return finding(Missing, fmt.Sprintf("%v, though the log has its seals 0 to %d", s.absence, t.later-1))
	case errors.Is(s.absence, ErrDamaged):
		return finding(Altered, s.absence.Error())
	case a.Live && t.beganAt >= a.start.tree.N:
		return finding(Incomplete, "it began during the audit")
	}
	return finding(Unchecked, s.absence.Error())
}
