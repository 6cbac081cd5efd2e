//go:build linux

package sessions

import (
	"context"

	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/internal/caller"
	"github.com/glassbox/glassbox/internal/volumes"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// volumesFor refuses early what the host would refuse after the queue and a boot.
func (s *Service) volumesFor(ctx context.Context, request *glassboxv1.CreateSessionRequest) ([]*glassboxv1.VolumeMount, error) {
	for _, wanted := range request.GetVolumes() {
		if request.GetPauseAfterIdle() != nil {
			return nil, problem.Invalid.Errorf("pause_after_idle: a session with a volume cannot be paused; leave one of them out")
		}
		if _, err := (volumes.Shelf{DataDir: s.parts.DataDir}).Find(caller.Of(ctx).GetTenant(), wanted.GetName()); err != nil {
			return nil, explain(err)
		}
	}
	return request.GetVolumes(), nil
}
