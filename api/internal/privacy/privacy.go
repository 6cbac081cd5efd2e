//go:build linux

// Package privacy erases a tenant's details from all that this host keeps, and
// sets and ends legal holds. The tenant comes from the caller alone, and each
// call is recorded in its stream. The ledger decides what is erased; the rest
// follows it, also after a crash.
package privacy

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/api/internal/store"
	"github.com/glassbox/glassbox/api/internal/trail"
	"github.com/glassbox/glassbox/internal/caller"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

// Service implements PrivacyService. Any number of processes may have one on a data folder.
type Service struct {
	Records *ledger.Ledger
	Store   *store.Store
	DataDir string
	// ForgetImage is as a Shelf's Forget.
	ForgetImage func(dir string) error
}

var _ glassboxv1connect.PrivacyServiceHandler = (*Service)(nil)

func tenant(ctx context.Context) string { return caller.Of(ctx).GetTenant() }

// Erase implements PrivacyService.
func (s *Service) Erase(ctx context.Context, request *glassboxv1.EraseRequest) (*glassboxv1.EraseResponse, error) {
	done, err := s.erase(ctx, request)
	procedure := glassboxv1connect.PrivacyServiceEraseProcedure
	if request.GetDryRun() {
		procedure += " (dry run)"
	} else {
		// One that failed, or whose caller left, may still have erased some.
		// Retention's sweep, which is less thorough, may have come first.
		ctx := context.WithoutCancel(ctx)
		if unswept := errors.Join(s.sweep(ctx, true), s.Store.Purge(ctx, true)); unswept != nil {
			err = errors.Join(err, unswept)
		}
	}
	response := &glassboxv1.EraseResponse{Events: done.Events, Sessions: done.Sessions}
	for _, id := range done.Held {
		response.HeldSessionIds = append(response.HeldSessionIds, id.String())
	}
	return response, trail.Call(ctx, s.Records, procedure, request.GetSessionId(), explain(err))
}

func (s *Service) erase(ctx context.Context, request *glassboxv1.EraseRequest) (none ledger.Erased, _ error) {
	asked := ledger.Erasure{Tenant: tenant(ctx), Reason: request.GetReason(), DryRun: request.GetDryRun()}
	var only []ledger.Span
	for _, events := range request.GetEvents() {
		only = append(only, ledger.Span{First: events.GetFirst(), Last: events.GetLast()})
	}
	if err := checkReason(asked.Reason); err != nil {
		return none, err
	}
	if age := request.GetOlderThan(); age != nil && len(only) > 0 {
		return none, problem.Invalid.Errorf("events: they cannot be given with older_than")
	} else if age != nil {
		return s.Records.EraseEnded(ctx, asked, time.Now().Add(-age.AsDuration()))
	}
	id, err := s.scope(ctx, request.GetSessionId(), request.GetTenant())
	if err != nil {
		return none, err
	}
	if request.GetSessionId() == "" {
		if len(only) == 0 {
			return s.Records.EraseTenant(ctx, asked)
		}
		if id, err = s.Records.TenantStream(asked.Tenant); err != nil {
			return none, err
		}
	}
	return s.Records.Erase(ctx, asked, id, only...)
}

// scope returns the caller's session, or the zero id if the request names its whole tenant.
func (s *Service) scope(ctx context.Context, session, whole string) (id record.StreamID, _ error) {
	if session == "" {
		if whole != tenant(ctx) {
			return id, problem.NotFound.Errorf("no tenant %q for this key, which is of %q", whole, tenant(ctx))
		}
		return id, nil
	}
	id, _ = record.ParseStreamID(session) // a bad one is not found below
	if info, _ := s.Records.Info(id); !info.Session || info.Tenant != tenant(ctx) {
		return id, problem.Missing("session", session)
	}
	return id, nil
}

func checkReason(reason string) error {
	if strings.TrimSpace(reason) == "" {
		return problem.Invalid.Errorf("reason: say why")
	}
	return nil
}

// explain tells the caller of the ledger's refusals. Other errors may name the host's files.
func explain(err error) error {
	var joined interface{ Unwrap() []error }
	if errors.As(err, &joined) && slices.ContainsFunc(joined.Unwrap(), func(each error) bool { return problem.Reason(explain(each)) == "" }) {
		return err
	}
	switch {
	case errors.Is(err, ledger.ErrHeld):
		return problem.LegalHold.Errorf("%v", err)
	case errors.Is(err, ledger.ErrRunning):
		return problem.SessionRunning.Errorf("%v", err)
	case errors.Is(err, ledger.ErrNoEvent):
		return problem.Invalid.Errorf("%v", err)
	case errors.Is(err, ledger.ErrTooManyHolds):
		return problem.TenantQuota.Errorf("%v", err)
	}
	return err
}
