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

// narrow puts a caller's policy under its tenant's.
func (s *Service) narrow(ctx context.Context, given *glassboxv1.Policy) (*glassboxv1.Policy, error) {
	switch {
	case len(given.GetFiles().GetScanner()) > 0:
		return nil, problem.PolicyDenied.Errorf("policy.files.scanner runs on the host, so only the server's configuration may name one")
	case given.GetGateway() != nil:
		return nil, problem.PolicyDenied.Errorf("policy.gateway describes the host, so only the server's configuration may set it")
	case len(given.GetMask()) > 0:
		return nil, problem.PolicyDenied.Errorf("policy.mask hides parts of the record, so only the server's configuration may set it")
	}
	return hostagent.NarrowPolicy(s.parts.Config.Tenant(caller.Of(ctx).GetTenant()).GetPolicy(), given)
}

// shown is a policy as callers see it.
func shown(policy *glassboxv1.Policy) *glassboxv1.Policy {
	if policy = proto.CloneOf(policy); policy != nil {
		policy.Gateway = nil
	}
	return policy
}

// fixed is the part of a policy that cannot change while its session runs.
func fixed(policy *glassboxv1.Policy) *glassboxv1.Policy {
	part := &glassboxv1.Policy{}
	proto.Merge(part, policy)
	part.Network, part.Packages, part.Above, part.Gateway = nil, nil, nil, nil
	return part
}

// UpdatePolicy implements SessionService.
func (s *Service) UpdatePolicy(ctx context.Context, request *glassboxv1.UpdatePolicyRequest) (*glassboxv1.UpdatePolicyResponse, error) {
	live, err := s.running(ctx, request.GetSessionId())
	if err != nil {
		return nil, err
	}
	policy, err := s.narrow(ctx, request.GetPolicy())
	if err != nil {
		return nil, explainRequest("policy", err)
	}
	live.amending.Lock()
	defer live.amending.Unlock()
	state, _ := live.view()
	next := fixed(state.GetPolicy())
	if proto.Size(fixed(request.GetPolicy())) > 0 && !proto.Equal(fixed(policy), next) {
		return nil, problem.Invalid.Errorf("policy: only network and packages can change in a running session; leave the rest out, or as it was")
	}
	next.Network, next.Packages, next.Above = policy.GetNetwork(), policy.GetPackages(), policy.GetAbove()
	version, err := live.UpdatePolicy(ctx, next)
	if err != nil {
		return nil, explain(err)
	}
	s.save(ctx, live, func(state *glassboxv1.Session) { state.Policy, state.PolicyVersion = next, version })
	state, _ = live.view()
	receipt, err := live.Receipt(ctx)
	return &glassboxv1.UpdatePolicyResponse{Session: state, Receipt: receipt.String()}, explain(err)
}

// SetSecret implements SessionService.
func (s *Service) SetSecret(ctx context.Context, request *glassboxv1.SetSecretRequest) (*glassboxv1.SetSecretResponse, error) {
	live, err := s.running(ctx, request.GetSessionId())
	if err != nil {
		return nil, err
	}
	placeholder, err := live.SetSecret(ctx, request.GetSecret())
	return &glassboxv1.SetSecretResponse{Placeholder: placeholder}, explain(err)
}

// DeleteSecret implements SessionService.
func (s *Service) DeleteSecret(ctx context.Context, request *glassboxv1.DeleteSecretRequest) (*glassboxv1.DeleteSecretResponse, error) {
	live, err := s.running(ctx, request.GetSessionId())
	if err != nil {
		return nil, err
	}
	return &glassboxv1.DeleteSecretResponse{}, explain(live.DeleteSecret(ctx, request.GetName()))
}
