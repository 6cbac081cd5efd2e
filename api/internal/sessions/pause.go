//go:build linux

package sessions

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/api/internal/trail"
	"github.com/glassbox/glassbox/hostagent"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

// Why a session is paused or resumed. These are stored for good.
const (
	whyRequested = "requested"
	whyIdle      = "idle"
	whyCalled    = "called"
)

// PauseSession implements SessionService.
func (s *Service) PauseSession(ctx context.Context, request *glassboxv1.PauseSessionRequest) (*glassboxv1.PauseSessionResponse, error) {
	response, err := s.pause(ctx, request.GetSessionId())
	return response, trail.Call(ctx, s.parts.Records, glassboxv1connect.SessionServicePauseSessionProcedure, request.GetSessionId(), explain(err))
}

func (s *Service) pause(ctx context.Context, id string) (*glassboxv1.PauseSessionResponse, error) {
	live, asleep, release, err := s.settled(ctx, id)
	if err != nil {
		return nil, err
	}
	defer release()
	if live != nil {
		if err := s.pauseWithinQuota(ctx, live, whyRequested); err != nil {
			return nil, err
		}
		<-live.closed
		asleep = s.findPaused(ctx, id)
	}
	if asleep == nil {
		return nil, s.ended(ctx, id)
	}
	state, _ := asleep.view()
	return &glassboxv1.PauseSessionResponse{Session: state, Receipt: asleep.disk.Receipt()}, nil
}

func (s *Service) pauseWithinQuota(ctx context.Context, live *session, reason string) error {
	if err := s.claimPause(live, reason); err != nil {
		return err
	}
	_, err := s.parts.Host.Pause(ctx, s.parts.Records, live.Session, hostagent.PauseRequest{Reason: reason, Environment: live.environment})
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		live.pauseClaims--
	}
	return err
}

// claimPause counts a session as paused from now, so that pauses side by side cannot pass the quota together.
func (s *Service) claimPause(live *session, reason string) error {
	tenant := live.Opening().GetCaller().GetTenant()
	s.mu.Lock()
	defer s.mu.Unlock()
	var others uint32
	for _, asleep := range s.paused {
		if asleep.tenant == tenant {
			others++
		}
	}
	for _, other := range s.live {
		if other != live && other.pauseClaims > 0 && other.Opening().GetCaller().GetTenant() == tenant {
			others++
		}
	}
	// A shutdown is not the tenant's doing, and would destroy the session instead.
	most := s.parts.Config.Tenant(tenant).GetMaxPausedSessions()
	if others >= most && (reason != hostagent.ReasonShutdown || most == 0) {
		return problem.TenantQuota.Errorf("the tenant's max_paused_sessions is %d; resume or destroy one that is paused", most)
	}
	live.pauseClaims++
	return nil
}

// awaitEnd returns when a session stops taking work, or the service closes. It
// pauses one that has asked for that.
func (s *Service) awaitEnd(ctx context.Context, live *session) {
	state, _ := live.view()
	idle, since := state.GetPauseAfterIdle().AsDuration(), time.Now()
	for {
		var due <-chan time.Time
		if idle > 0 {
			due = time.After(time.Until(since.Add(idle)))
		}
		select {
		case <-live.Closing():
			return
		case <-s.closingAll.Done():
			if idle > 0 {
				s.pauseUnasked(ctx, live, hostagent.ReasonShutdown)
			}
			return
		case <-due:
		}
		if since = live.claimIdle(idle); since.IsZero() {
			s.pauseUnasked(ctx, live, whyIdle)
			since = time.Now()
			live.dozing.Unlock()
		}
	}
}

// claimIdle returns when a session was last wanted, unless that is long enough
// ago. It then returns the zero time, with dozing locked.
func (l *session) claimIdle(idle time.Duration) time.Time {
	l.dozing.Lock()
	last := l.LastUsed()
	if l.wanted.After(last) {
		last = l.wanted
	}
	if time.Since(last) >= idle {
		return time.Time{}
	}
	l.dozing.Unlock()
	return last
}

// want keeps a session from being paused as idle just before a call gets to it.
// It reports false if that is too late.
func (l *session) want() bool {
	l.dozing.Lock()
	defer l.dozing.Unlock()
	l.wanted = time.Now()
	return !l.Pausing()
}

func (s *Service) pauseUnasked(ctx context.Context, live *session, reason string) {
	// The server is who asks, and not whoever created the session.
	err := s.pauseWithinQuota(context.Background(), live, reason) //nolint:contextcheck // as said
	if err != nil && !errors.Is(err, hostagent.ErrBusy) && !live.unpausable {
		live.unpausable = true
		s.parts.Log.WarnContext(ctx, "a session was not paused", "session", live.ID(), "reason", reason, "error", err)
	}
}

// shelve takes a session that has been paused out of those that are live.
func (s *Service) shelve(ctx context.Context, live *session, disk *hostagent.Paused) {
	live.finishing.Lock()
	defer live.finishing.Unlock()
	// A change that was accepted before the pause is stored before it too.
	live.amending.Lock()
	defer live.amending.Unlock()
	s.parts.Log.InfoContext(ctx, "session paused", "session", live.ID(), "bytes", disk.State().GetBytes())
	state, _ := live.view()
	asleep := newPaused(disk, state)
	s.savePaused(ctx, asleep, func(state *glassboxv1.Session) { markPaused(state, disk) })
	s.mu.Lock()
	s.paused[state.GetId()] = asleep
	delete(s.live, state.GetId())
	s.mu.Unlock()
	live.mu.Lock()
	defer live.mu.Unlock()
	// It stays closed, so that its watchers, however late, look it up anew.
	close(live.changed)
	live.shelved = true
}

func markPaused(state *glassboxv1.Session, disk *hostagent.Paused) {
	state.State, state.PauseTime, state.Saved = glassboxv1.State_STATE_PAUSED, timestamppb.Now(), disk.State()
}
