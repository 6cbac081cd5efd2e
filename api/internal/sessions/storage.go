//go:build linux

package sessions

import (
	"context"

	"github.com/glassbox/glassbox/internal/caller"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Saved describes the files of each paused session of the caller's tenant.
func (s *Service) Saved(ctx context.Context) (all []*glassboxv1.SavedState) {
	var own []*paused
	s.mu.Lock()
	for _, asleep := range s.paused {
		if asleep.tenant == caller.Of(ctx).GetTenant() {
			own = append(own, asleep)
		}
	}
	s.mu.Unlock()
	for _, asleep := range own {
		state, _ := asleep.view()
		all = append(all, state.GetSaved())
	}
	return all
}
