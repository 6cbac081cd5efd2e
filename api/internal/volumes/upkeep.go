//go:build linux

package volumes

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/internal/caller"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/volumes"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// expiry stands in the record for the method of a deletion that nobody called.
const expiry = "VolumeService/DeleteVolume (expired)"

// Upkeep deletes expired volumes, and what a crash left of others, until ctx ends.
func (s *Service) Upkeep(ctx context.Context, log *slog.Logger) {
	for ticks := time.Tick(time.Minute); ; {
		if err := errors.Join(s.shelf().Collect(ctx), s.Expire(ctx, time.Now())); err != nil && ctx.Err() == nil {
			log.ErrorContext(ctx, "old volumes could not be deleted", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// Expire deletes the volumes that are due, but for those in use or under a legal hold.
func (s *Service) Expire(ctx context.Context, now time.Time) error {
	tenants, failed := s.shelf().Tenants()
	for _, tenant := range tenants {
		all, err := s.shelf().All(tenant)
		failed = errors.Join(failed, err)
		for _, v := range all {
			if failed = errors.Join(failed, v.Renew()); !v.Expired(now) {
				continue
			}
			err := s.delete(caller.With(ctx, &glassboxv1.Caller{Tenant: tenant}), v, expiry, func() bool { return v.Expired(now) })
			if problem.Reason(Explain(err)) == "" {
				failed = errors.Join(failed, err)
			}
		}
	}
	return failed
}

// Sweep removes each of a tenant's volumes whose making has been erased from stream, which is the tenant's own.
func Sweep(records *ledger.Ledger, tenant string, stream record.StreamID) error {
	// These come first: what is on the shelf already has its event.
	all, failed := volumes.Shelf{DataDir: records.Dir()}.All(tenant)
	if len(all) == 0 {
		return failed
	}
	kept := map[string]bool{}
	for e, err := range records.Events(stream, 0) {
		if err != nil {
			return err
		}
		var detail glassboxv1.Detail
		if e.Kind == event.APICall && e.Outcome == event.Success && e.State == record.Present && proto.Unmarshal(e.Detail, &detail) == nil &&
			detail.GetApiCall().GetMethod() == "VolumeService/CreateVolume" {
			kept[detail.GetApiCall().GetTarget()] = true
		}
	}
	for _, v := range all {
		if !kept[target(v)] {
			failed = errors.Join(failed, v.Remove())
		}
	}
	return failed
}
