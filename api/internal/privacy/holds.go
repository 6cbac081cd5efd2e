//go:build linux

package privacy

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/api/internal/trail"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

// SetHold implements PrivacyService.
func (s *Service) SetHold(ctx context.Context, request *glassboxv1.SetHoldRequest) (*glassboxv1.SetHoldResponse, error) {
	var set ledger.Hold
	id, err := s.scope(ctx, request.GetSessionId(), request.GetTenant())
	if err = cmp.Or(err, checkReason(request.GetReason())); err == nil {
		set, err = s.Records.SetHold(ctx, tenant(ctx), ledger.Hold{Name: request.GetName(), Reason: request.GetReason(), Session: id})
	}
	return &glassboxv1.SetHoldResponse{Hold: shown(ctx, set)[0]},
		trail.Call(ctx, s.Records, glassboxv1connect.PrivacyServiceSetHoldProcedure, request.GetSessionId(), explain(err))
}

// EndHold implements PrivacyService.
func (s *Service) EndHold(ctx context.Context, request *glassboxv1.EndHoldRequest) (*glassboxv1.EndHoldResponse, error) {
	var ended ledger.Holds
	err := checkReason(request.GetReason())
	if err == nil {
		ended, err = s.Records.EndHold(ctx, tenant(ctx), request.GetName(), request.GetReason())
	}
	if errors.Is(err, ledger.ErrNotFound) {
		err = problem.Missing("hold", request.GetName())
	}
	return &glassboxv1.EndHoldResponse{Holds: shown(ctx, ended...)}, trail.Call(ctx, s.Records, glassboxv1connect.PrivacyServiceEndHoldProcedure, "", err)
}

// ListHolds implements PrivacyService.
func (s *Service) ListHolds(ctx context.Context, _ *glassboxv1.ListHoldsRequest) (*glassboxv1.ListHoldsResponse, error) {
	holds, err := s.Records.Holds(tenant(ctx))
	return &glassboxv1.ListHoldsResponse{Holds: shown(ctx, holds...)}, trail.Call(ctx, s.Records, glassboxv1connect.PrivacyServiceListHoldsProcedure, "", err)
}

func shown(ctx context.Context, holds ...ledger.Hold) []*glassboxv1.Hold {
	all := make([]*glassboxv1.Hold, len(holds))
	for i, h := range holds {
		all[i] = &glassboxv1.Hold{Name: h.Name, Tenant: tenant(ctx), Reason: h.Reason, SetTime: timestamppb.New(h.Time), SetBy: h.By}
		if h.Session != (record.StreamID{}) {
			all[i].SessionId = h.Session.String()
		}
	}
	return all
}
