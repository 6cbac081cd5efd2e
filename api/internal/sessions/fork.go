//go:build linux

package sessions

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/internal/caller"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// forkOf returns the snapshot that a request names, or nil, and the request
// with what it inherits spelled out, to be checked like any other.
func (s *Service) forkOf(ctx context.Context, request *glassboxv1.CreateSessionRequest) (*hostagent.Snapshot, *glassboxv1.CreateSessionRequest, error) {
	switch {
	case request.GetSnapshot() == "":
		return nil, request, nil
	case request.GetTemplate() != "":
		return nil, nil, problem.Invalid.Errorf("template: a fork has its snapshot's; leave it out")
	case len(request.GetVolumes()) > 0:
		return nil, nil, problem.Invalid.Errorf("volumes: a fork cannot have any")
	}
	about, err := s.findSnapshot(ctx, request.GetSnapshot())
	if err != nil {
		return nil, nil, err
	}
	from, err := s.parts.Host.OpenSnapshot(s.parts.Records, about)
	if err != nil {
		return nil, nil, err
	}
	request = proto.CloneOf(request)
	if request.Limits, err = from.Limits(request.GetLimits()); err != nil {
		return nil, nil, explainRequest("limits", err)
	}
	if request.GetPolicy() == nil {
		above := s.parts.Config.Tenant(caller.Of(ctx).GetTenant()).GetPolicy()
		request.Policy = from.Policy(above)
		if _, err := hostagent.NarrowPolicy(above, request.GetPolicy()); err != nil {
			return nil, nil, problem.PolicyDenied.Errorf("the snapshot's policy is no longer allowed, so give the fork one of its own: %v", err)
		}
	}
	return from, request, nil
}

func (s *Service) startFork(ctx context.Context, spec hostagent.Spec, from *hostagent.Snapshot) (*hostagent.Session, error) {
	if err := s.pools.MakeRoom(ctx); err != nil {
		return nil, err
	}
	started, err := s.turnToStart(ctx)
	if err != nil {
		return nil, err
	}
	defer started()
	return from.Fork(ctx, spec)
}

// withSaved counts saved memory, which stays loaded, beside the guest's own copy of each page that it changes.
func (s *Service) withSaved(memory, saved uint64) uint64 {
	counted := memory + min(memory, saved)
	if most := s.parts.Config.GetCapacity().GetMemoryBytes(); most != 0 {
		counted = max(memory, min(counted, most))
	}
	return counted
}
