//go:build linux

package sessions

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/glassbox/glassbox/api/internal/admission"
	"github.com/glassbox/glassbox/api/internal/trail"
	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/internal/freespace"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

// ResumeSession implements SessionService.
func (s *Service) ResumeSession(ctx context.Context, request *glassboxv1.ResumeSessionRequest) (*glassboxv1.ResumeSessionResponse, error) {
	response := &glassboxv1.ResumeSessionResponse{}
	live, err := s.awake(ctx, request.GetSessionId(), whyRequested, request.GetSecrets())
	if err == nil {
		response.Session, _ = live.view()
	}
	return response, trail.Call(ctx, s.parts.Records, glassboxv1connect.SessionServiceResumeSessionProcedure, request.GetSessionId(), explain(err))
}

// awake returns the caller's session with these secrets set, and resumes it if need be.
func (s *Service) awake(ctx context.Context, id, reason string, secrets []*glassboxv1.Secret) (*session, error) {
	live, asleep, release, err := s.settled(ctx, id)
	if err != nil {
		return nil, err
	}
	defer release()
	switch {
	case asleep != nil:
		live, err := s.resume(ctx, asleep, reason, secrets)
		return live, s.afterFailure(ctx, asleep, err)
	case live == nil:
		return nil, s.ended(ctx, id)
	}
	err = hostagent.CheckSecrets(secrets)
	for i := 0; err == nil && i < len(secrets); i++ {
		_, err = live.SetSecret(ctx, secrets[i])
	}
	return live, explain(err)
}

// resume needs the session's turn.
func (s *Service) resume(ctx context.Context, asleep *paused, reason string, secrets []*glassboxv1.Secret) (*session, error) {
	state, _ := asleep.view()
	release, err := s.queue.Admit(ctx, admission.Request{
		Tenant: state.GetTenant(), Quota: int(s.parts.Config.Tenant(state.GetTenant()).GetMaxSessions()),
		MemoryBytes: s.withSaved(state.GetLimits().GetMemoryBytes(), state.GetSaved().GetBytes()),
	})
	if err != nil {
		return nil, err
	}
	return s.resumeIn(ctx, asleep, reason, secrets, release)
}

// resumeIn is resume for a session that has a place, which release gives back.
func (s *Service) resumeIn(ctx context.Context, asleep *paused, reason string, secrets []*glassboxv1.Secret, release func()) (_ *session, err error) {
	defer func() {
		if err != nil {
			release()
		}
	}()
	state, _ := asleep.view()
	if err := freespace.CheckFor(s.parts.DataDir, state.GetSaved().GetBytes()); err != nil {
		return nil, err
	}
	tenant := s.parts.Config.Tenant(state.GetTenant())
	if err := s.pools.MakeRoom(ctx); err != nil {
		return nil, err
	}
	started, err := s.turnToStart(ctx)
	if err != nil {
		return nil, err
	}
	defer started()
	if asleep.overdue() {
		if err := s.closePaused(ctx, asleep, hostagent.ReasonExpired); err != nil {
			return nil, err
		}
		return nil, s.ended(ctx, state.GetId())
	}
	resumed, environment, err := asleep.disk.Resume(ctx, hostagent.ResumeRequest{
		Reason: reason, Deadline: state.GetDeadline().AsTime(), Gateway: tenant.GetPolicy().GetGateway(), Secrets: secrets,
	})
	if err != nil {
		return nil, err
	}

	ctx = context.WithoutCancel(ctx)
	live := &session{
		Session: resumed, environment: environment, output: s.outputOf(state.GetId()).Reopened(), state: state,
		closed: make(chan struct{}), changed: make(chan struct{}), executions: map[uint32]*execution{},
	}
	s.save(ctx, live, func(state *glassboxv1.Session) {
		state.State, state.PauseTime, state.Saved, state.Runtime = glassboxv1.State_STATE_RUNNING, nil, nil, resumed.Opening().GetRuntime()
	})
	s.forget(asleep, live)
	s.parts.Log.InfoContext(ctx, "session resumed", "session", live.ID())
	go s.own(ctx, live, release)
	return live, nil
}

// extendPaused needs the session's turn, and leaves it paused.
func (s *Service) extendPaused(ctx context.Context, asleep *paused, request *glassboxv1.ExtendSessionRequest) (*glassboxv1.ExtendSessionResponse, error) {
	state, _ := asleep.view()
	remaining := request.GetRemaining().AsDuration()
	if err := s.checkExtension(state, remaining); err != nil {
		return nil, err
	}
	if err := asleep.disk.Extend(ctx, &glassboxv1.SessionExtend{Remaining: request.GetRemaining()}); err != nil {
		return nil, s.afterFailure(ctx, asleep, err)
	}
	s.savePaused(ctx, asleep, func(state *glassboxv1.Session) { state.Deadline = timestamppb.New(time.Now().Add(remaining)) })
	state, _ = asleep.view()
	return &glassboxv1.ExtendSessionResponse{Session: state}, nil
}
