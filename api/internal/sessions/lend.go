//go:build linux

package sessions

import (
	"context"

	"github.com/glassbox/glassbox/hostagent"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Lend creates a session as CreateSession does, for the server's own work on
// the caller's behalf. end destroys it, and waits until that is stored.
func (s *Service) Lend(ctx context.Context, request *glassboxv1.CreateSessionRequest) (_ *hostagent.Session, end func() error, _ error) {
	created, err := s.CreateSession(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	live, err := s.running(context.WithoutCancel(ctx), created.GetSession().GetId())
	if err != nil {
		return nil, nil, err
	}
	return live.Session, func() error {
		_, _, err := live.Close(hostagent.ReasonDestroyed)
		<-live.closed
		return err
	}, nil
}
