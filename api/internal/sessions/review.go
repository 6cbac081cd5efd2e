//go:build linux

package sessions

import (
	"context"

	"github.com/glassbox/glassbox/api/internal/output"
	"github.com/glassbox/glassbox/internal/caller"
)

// State is "running" or "paused" for a session of the caller's that this server holds, and else "".
func (s *Service) State(ctx context.Context, id string) string {
	switch {
	case s.findPaused(ctx, id) != nil:
		return "paused"
	case s.findLive(ctx, id) != nil:
		return "running"
	}
	return ""
}

// Forks returns the first sessions that were forked from one of the caller's.
func (s *Service) Forks(ctx context.Context, id string) ([]string, error) {
	return s.parts.Store.Forks(ctx, caller.Of(ctx).GetTenant(), id, 1000)
}

// StoredOutput returns where a command's output is, and whether all of it is there yet.
func (s *Service) StoredOutput(ctx context.Context, id string, command uint32) (_ *output.Folder, ended bool, _ error) {
	e, err := s.findOutput(ctx, executionID(id, command))
	if err != nil {
		return nil, false, err
	}
	return e.output, e.view().GetResult() != nil, nil
}
