package main

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
)

// local searches a tenant's sessions in the data folder, and says where that was.
func (s *search) local(read eventReader) (where string, err error) {
	l, err := openRecovered(s.cmd)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	if s.tenant == "" {
		return "the sessions of 'run'; for a server's, give --tenant or set GLASSBOX_URL", read(s.tenantEvents(l, localTenant))
	}
	// A misspelt tenant must not look like one that did nothing.
	if _, err := l.TenantStream(s.tenant); err != nil {
		return "", err
	}
	return "the sessions of the tenant " + s.tenant, read(s.tenantEvents(l, s.tenant))
}

func (s *search) tenantEvents(l *ledger.Ledger, tenant string) iter.Seq2[record.Event, error] {
	return func(yield func(record.Event, error) bool) {
		for before := uint64(math.MaxUint64); before > 0; {
			listings, next, err := l.Sessions(tenant, before)
			if err != nil {
				yield(record.Event{}, err)
				return
			}
			for _, listing := range listings {
				for e, err := range s.sessionEvents(l, tenant, listing.Session) {
					if errors.Is(err, ledger.ErrDamaged) || errors.Is(err, ledger.ErrNotFound) {
						s.passDamage(fmt.Errorf("session %s: %w", listing.Session, err))
					} else if !yield(e, err) || err != nil {
						return
					}
				}
			}
			before = next
		}
	}
}

// sessionEvents yields the matches of one session. An error is the last thing that it yields.
func (s *search) sessionEvents(l *ledger.Ledger, tenant string, id record.StreamID) iter.Seq2[record.Event, error] {
	return func(yield func(record.Event, error) bool) {
		switch info, err := l.Info(id); {
		case info.Tenant == "" && err == nil, info.Tenant == tenant && info.Closed && s.filter.RulesOut(info.Opened, info.LastSealed):
			return
		case info.Tenant != tenant:
			yield(record.Event{}, cmp.Or(err, ledger.ErrDamaged))
			return
		}
		for e, err := range l.Events(id, 0) {
			if err = cmp.Or(err, s.cmd.Context().Err()); err != nil {
				yield(e, err)
				return
			}
			if s.filter.MatchHeader(e.Kind, e.Source, e.Outcome, e.Time) && s.filter.MatchEncoded(e.Detail) && !yield(e, nil) {
				return
			}
		}
	}
}
