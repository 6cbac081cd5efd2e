package ledger

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	// privacyFolder has a folder for each tenant: its bookmarks, and the lock
	// under which holds change and details are destroyed.
	privacyFolder = "ledger/privacy"
	maxHolds      = 1000
)

// ErrTooManyHolds means that a tenant has as many holds as it may.
var ErrTooManyHolds = fmt.Errorf("a tenant may have %d holds; end some, or hold the whole tenant", maxHolds)

// Hold is a legal hold. Which are in force follows from the headers of the
// tenant's stream alone: a hold.set refers to its session, and a hold.end to
// the number of its hold.set.
type Hold struct {
	Name, Reason string
	// Session is zero if the hold covers the whole tenant.
	Session record.StreamID
	Time    time.Time
	By      *glassboxv1.Caller

	seq uint64
}

// Holds are a tenant's holds in force, oldest first.
type Holds []Hold

// Cover says whether a session is held, or with the zero id the whole tenant.
func (holds Holds) Cover(id record.StreamID) bool { return holds.refusal(id) != nil }

func (holds Holds) refusal(id record.StreamID) error {
	for _, h := range holds {
		switch h.Session {
		case record.StreamID{}:
			return fmt.Errorf("the tenant is %w %q; nothing of it is erased until that hold ends", ErrHeld, h.Name)
		case id:
			return fmt.Errorf("session %s is %w %q; nothing of it is erased until that hold ends", id, ErrHeld, h.Name)
		}
	}
	return nil
}

// need says whether an event of the tenant's stream is a hold in force, or is about a held session.
func (holds Holds) need(e record.Event) bool {
	if len(holds) == 0 {
		return false
	}
	detail := decoded(e)
	about, err := record.ParseStreamID(detail.GetApiCall().GetTarget() + detail.GetPrivacy().GetSessionId())
	return err == nil && holds.Cover(about)
}

func holdOf(e record.Event) Hold {
	detail := decoded(e)
	h := Hold{Name: detail.GetPrivacy().GetHold(), Reason: detail.GetPrivacy().GetReason(), Time: e.Time, By: detail.GetCaller(), seq: e.Seq}
	copy(h.Session[:], e.Ref)
	return h
}

func (h Hold) entry(ctx context.Context, kind, ref, reason string) (Entry, error) {
	action := &glassboxv1.PrivacyAction{Hold: h.Name, Reason: reason}
	if h.Session != (record.StreamID{}) {
		action.SessionId = h.Session.String()
	}
	return privacyEntry(ctx, kind, ref, action)
}

// Holds returns a tenant's holds at this moment, or ErrNotFound.
func (l *Ledger) Holds(tenant string) (Holds, error) {
	s, err := l.tenantSnapshot(tenant)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	path := l.path(privacyFolder, hashedName(tenant), "holds")
	mark := readBookmark(path, s)
	began := mark.next
	err = s.Events(began, s.Last.At, func(e record.Event) bool {
		if mark.pass(e); e.Kind == event.HoldSet {
			mark.kept = append(mark.kept, e.Seq)
		} else if e.Kind == event.HoldEnd {
			mark.kept = slices.DeleteFunc(mark.kept, func(seq uint64) bool { return e.Ref == endReference(seq) })
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	if mark.next-began >= listingWindow && l.writable() == nil && l.disk.MkdirAll(l.path(privacyFolder, hashedName(tenant))) == nil {
		_ = l.writeBookmark(path, mark) // Without it the next reader only takes longer.
	}
	holds := make(Holds, len(mark.kept))
	for i, seq := range mark.kept {
		e, err := s.event(seq)
		if err != nil {
			return nil, err
		}
		holds[i] = holdOf(e)
	}
	return holds, nil
}

func endReference(set uint64) string { return string(binary.BigEndian.AppendUint64(nil, set)) }

func (l *Ledger) openPrivacyFolder(tenant string) (*os.File, error) {
	path := l.path(privacyFolder, hashedName(tenant))
	if err := l.disk.MkdirAll(path); err != nil {
		return nil, err
	}
	return os.Open(path)
}

// WithHolds lends use a tenant's holds. No process can set or end one, or erase
// anything of the tenant's, until use returns.
func (l *Ledger) WithHolds(ctx context.Context, tenant string, use func(Holds) error) error {
	if _, err := l.TenantStream(tenant); err != nil {
		return err
	}
	if err := l.writable(); err != nil {
		return err
	}
	lock, err := l.openPrivacyFolder(tenant)
	if err != nil {
		return err
	}
	defer durable.Release(lock)
	if err := durable.Lock(ctx, lock); err != nil {
		return err
	}
	holds, err := l.Holds(tenant)
	if err != nil {
		return err
	}
	return use(holds)
}

// SetHold records a hold with the Name, Reason and Session of h, by the caller in
// ctx. If one of that name already covers that session, it is returned instead.
func (l *Ledger) SetHold(ctx context.Context, tenant string, h Hold) (set Hold, _ error) {
	ref := ""
	if h.Session != (record.StreamID{}) {
		// What is left of a damaged session can be held too.
		if info, err := l.Info(h.Session); !info.Session || info.Tenant != tenant {
			return set, errors.Join(fmt.Errorf("session %s %w", h.Session, ErrNotFound), err)
		}
		ref = string(h.Session[:])
	}
	same := func(other Hold) bool { return other.Name == h.Name && other.Session == h.Session }
	err := l.WithHolds(ctx, tenant, func(holds Holds) error {
		var entries []Entry // With none, the append still makes durable the hold that was found.
		if !slices.ContainsFunc(holds, same) {
			if len(holds) >= maxHolds && ref != "" {
				return ErrTooManyHolds
			}
			entry, err := h.entry(ctx, event.HoldSet, ref, h.Reason)
			if err != nil {
				return err
			}
			entries = append(entries, entry)
		}
		if err := l.AppendTenant(ctx, tenant, entries...); err != nil {
			return err
		}
		holds, err := l.Holds(tenant)
		if i := slices.IndexFunc(holds, same); i >= 0 {
			set = holds[i]
		}
		return err
	})
	return set, err
}

// EndHold ends a tenant's holds of one name and returns them, or ErrNotFound.
func (l *Ledger) EndHold(ctx context.Context, tenant, name, reason string) (ended Holds, _ error) {
	err := l.WithHolds(ctx, tenant, func(holds Holds) error {
		if ended = slices.DeleteFunc(holds, func(h Hold) bool { return h.Name != name }); len(ended) == 0 {
			return fmt.Errorf("hold %q %w", name, ErrNotFound)
		}
		entries := make([]Entry, len(ended))
		for i, h := range ended {
			var err error
			if entries[i], err = h.entry(ctx, event.HoldEnd, endReference(h.seq), reason); err != nil {
				return err
			}
		}
		return l.AppendTenant(ctx, tenant, entries...)
	})
	return ended, err
}
