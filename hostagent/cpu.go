//go:build linux

package hostagent

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/jail"
)

// vmmCPU is the cap on the VMM. Whole cores are already capped by the count of
// vCPUs, so there the VMM gets a quarter core on top, for its devices.
func vmmCPU(millis uint32) uint32 {
	if millis%1000 == 0 {
		return millis + 250
	}
	return millis
}

// guestCPU is the cap that falls to the guest where the host has no cgroup.
func (s *Session) guestCPU() uint32 {
	millis := s.opening.GetLimits().GetCpuMillis()
	if millis%1000 == 0 || !slices.Contains(s.opening.GetRuntime().GetJailMissing(), jail.LayerCgroup) {
		return 0
	}
	return millis
}

// watchGuestCPU reports that cap's throttling, as the guest's own word.
func (s *Session) watchGuestCPU() {
	for {
		select {
		case <-s.closing:
			return
		case <-time.After(2 * time.Second):
		}
		ctx, cancel := context.WithTimeout(s.stopped, patience)
		total, err := s.guest.Throttled(ctx)
		cancel()
		if err != nil {
			s.end(guestFailure(err))
			return
		}
		if reported := s.pause.throttled; total > reported {
			hit := limitHit(event.LimitCPU, 0)
			hit.Detail.GetLimit().Throttled, s.pause.throttled = durationpb.New(total-reported), total
			_ = s.record.append(event.SourceGuestKernel, hit)
		}
	}
}
