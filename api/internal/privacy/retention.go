//go:build linux

package privacy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/glassbox/glassbox/api/internal/config"
	"github.com/glassbox/glassbox/internal/caller"
	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Upkeep erases sessions that are past their tenant's retention, and finishes
// erasures that were interrupted, until ctx ends.
func (s *Service) Upkeep(ctx context.Context, settings *config.Config, log *slog.Logger) {
	every, retains := time.Minute, false
	note := func(t *glassboxv1.Tenant) {
		if retention := t.GetRetention().AsDuration(); retention > 0 {
			every, retains = min(every, max(retention, time.Second)), true
		}
	}
	note(settings.GetTenantDefaults())
	for _, t := range settings.GetTenants() {
		note(t)
	}
	for ticks := time.Tick(every); ; {
		// What is found here was interrupted, and may have been asked for by name.
		err := s.sweep(ctx, true)
		if retains {
			err = errors.Join(err, s.retain(ctx, settings, log), s.sweep(ctx, false))
		}
		if err != nil && ctx.Err() == nil {
			log.ErrorContext(ctx, "details that are due could not be erased", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func (s *Service) retain(ctx context.Context, settings *config.Config, log *slog.Logger) error {
	tenants, failed := s.Records.Tenants()
	for _, name := range tenants {
		retention := settings.Tenant(name).GetRetention().AsDuration()
		if retention == 0 {
			continue
		}
		asked := ledger.Erasure{Tenant: name, Reason: fmt.Sprint("retention of ", retention)}
		done, err := s.Records.EraseEnded(caller.With(ctx, &glassboxv1.Caller{Tenant: name}), asked, time.Now().Add(-retention))
		if done.Events > 0 {
			log.InfoContext(ctx, "erased by retention", "tenant", name, "sessions", done.Sessions, "events", done.Events)
		}
		if !errors.Is(err, ledger.ErrHeld) {
			failed = errors.Join(failed, err)
		}
	}
	return failed
}
