//go:build linux

package sessions

import (
	"context"
	"errors"
	"fmt"

	"github.com/glassbox/glassbox/api/internal/pool"
	"github.com/glassbox/glassbox/api/internal/templates"
	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/internal/freespace"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// KeepPools keeps the configured pools full until ctx ends, and returns once they are empty.
func (s *Service) KeepPools(ctx context.Context) {
	var plans []pool.Plan[*hostagent.Spare]
	for i, wanted := range s.parts.Config.GetPools() {
		plans = append(plans, s.plan(fmt.Sprintf("pools[%d]", i), wanted))
	}
	s.pools.Run(ctx, plans)
}

func (s *Service) plan(name string, wanted *glassboxv1.Pool) pool.Plan[*hostagent.Spare] {
	current := func() (hostagent.Image, error) {
		return templates.Shelf{DataDir: s.parts.DataDir}.Image(wanted.GetTenant(), wanted.GetTemplate())
	}
	return pool.Plan[*hostagent.Spare]{
		Name: name, Count: int(wanted.GetCount()), MemoryBytes: wanted.GetLimits().GetMemoryBytes(),
		Start: func(ctx context.Context) (*hostagent.Spare, error) {
			image, err := current()
			if err := errors.Join(err, freespace.Check(s.parts.DataDir)); err != nil {
				return nil, err
			}
			return s.parts.Host.Warm(ctx, wanted.GetTenant(), image, wanted.GetLimits())
		},
		Outdated: func(spare *hostagent.Spare) bool {
			image, err := current()
			return err != nil || !spare.Runs(image)
		},
	}
}

var errNoSpare = errors.New("no pool has a VM for this session")

// startPooled starts an admitted session on a pooled VM, or returns errNoSpare.
func (s *Service) startPooled(ctx context.Context, spec hostagent.Spec) (*hostagent.Session, error) {
	spare, counted, found := s.pools.Take(func(spare *hostagent.Spare) bool { return spare.Suits(spec) })
	if !found {
		return nil, errNoSpare
	}
	// The session has the spare's room, which is enough unless it may use more memory.
	if spec.Limits.GetMemoryBytes() > counted {
		if err := s.pools.MakeRoom(ctx); err != nil {
			return nil, errors.Join(err, spare.Discard())
		}
	}
	started, err := s.parts.Host.StartOn(ctx, s.parts.Records, spec, spare)
	if errors.Is(err, hostagent.ErrSpareUnfit) && ctx.Err() == nil {
		s.parts.Log.WarnContext(ctx, "a pooled VM failed", "error", err)
		return nil, errNoSpare
	}
	return started, err
}
