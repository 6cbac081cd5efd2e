//go:build linux

package hostagent

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// own is the session's owner goroutine.
func (s *Session) own(ctx context.Context) {
	defer close(s.done)
	cause := s.awaitEnd()
	s.admitting.Lock()
	close(s.closing)
	s.admitting.Unlock()

	if cause.Reason == ReasonPaused {
		if cause = s.suspend(ctx); cause == nil {
			return
		}
	}
	cause = s.explain(cause)
	_ = s.record.append(event.SourceAPI, transition("closing", cause.Reason))
	if s.sensor != nil && !failed(cause.Reason) {
		if err := s.drain(ctx); err != nil {
			cause = s.explain(guestFailure(err))
		}
	}
	stopped := s.stopVM()
	cause = cmp.Or(s.endWatch(), cause)
	s.summary = &glassboxv1.SessionClose{Reason: cause.Reason, Message: text(cause.Message), Cleanup: cleanup(stopped)}
	s.cause = &Ended{cause.Reason, s.secrets.Mask().String(cause.Message)}
	s.stop()
	s.work.Wait()
	s.examineDisk(ctx)
	s.secrets.Close()
	s.account()
	err := s.record.append(event.SourceAPI, closing(s.summary))
	s.receipt, s.err = s.record.Close(ctx)
	if s.err == nil {
		s.err = err
	}
}

func (s *Session) awaitEnd() *Ended {
	defer s.expiry.Stop()
	select {
	case cause := <-s.ends:
		return cause
	case <-s.record.Failed():
		return ledgerFailure(s.record.Err())
	case <-s.expiry.C:
		_ = s.record.append(event.SourceAPI, limitHit(event.LimitLifetime, 0))
		return &Ended{Reason: ReasonExpired}
	}
}

// explain looks behind a broken channel, which is how a VM's end first shows.
func (s *Session) explain(cause *Ended) *Ended {
	if err := s.record.Err(); err != nil {
		return ledgerFailure(err)
	}
	if cause.Reason == ReasonGuestUnreachable && s.vm != nil {
		select {
		case <-s.vm.Done():
			return vmFailure(s.vm.Ending())
		case <-time.After(time.Second):
		}
	}
	return cause
}

// drain kills the workload and takes the sensor's last records.
func (s *Session) drain(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("the guest did not hand over its last records"))
	defer cancel()
	if err := s.guest.End(ctx); err != nil {
		return err
	}
	if err := s.sensor.Flush(ctx); err != nil {
		return err
	}
	return s.freezeDisk(ctx)
}

func (s *Session) stopVM() error {
	if s.vm == nil {
		return nil
	}
	err := s.vm.Close()
	if s.guest != nil {
		s.guest.Close()
	}
	s.collectors.Wait()
	return err
}

// account completes the summary, and declares what the record may lack.
func (s *Session) account() {
	coverage := &glassboxv1.Coverage{}
	sources := []string{event.SourceAPI}
	if s.vm != nil {
		s.summary.Usage = s.Usage()
		sources = append(sources, event.SourceHypervisor)
	}
	if s.sensor != nil {
		coverage = s.sensor.Coverage()
		sources = append(sources, event.SourceGuestKernel, event.SourceGateway)
	}
	coverage.Sensors, coverage.Missing, s.summary.Coverage = sources, map[string]string{}, coverage
	s.watch.cover(coverage)
	s.pause.earlier.cover(coverage)
	s.disk.cover(coverage)
	s.coverExamination(coverage)

	reason, message := s.summary.GetReason(), s.summary.GetMessage()
	if reason == ReasonGuestGarbage {
		_ = s.record.append(event.SourceAPI, event.Observation{Kind: event.Finding, Outcome: event.Failure, Detail: &glassboxv1.Detail{
			Body: &glassboxv1.Detail_Finding{Finding: &glassboxv1.Finding{Reason: reason, Message: message}},
		}})
	}
	if s.sensor != nil && (failed(reason) || !coverage.GetDrained()) {
		coverage.Drained = false
		_ = s.record.append(event.SourceAPI, undrained(reason))
	}
}

func undrained(reason string) event.Observation {
	return event.Observation{Kind: event.Gap, Outcome: event.Failure, Detail: &glassboxv1.Detail{
		Body: &glassboxv1.Detail_Gap{Gap: &glassboxv1.Gap{Reason: reason, Message: "the VM stopped before the guest had handed over its last records"}},
	}}
}
