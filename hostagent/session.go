//go:build linux

package hostagent

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glassbox/glassbox/collectors/guestkernel"
	"github.com/glassbox/glassbox/hostagent/internal/guestclient"
	"github.com/glassbox/glassbox/hostagent/internal/machine"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// patience is how long a guest may take over what an honest one does at once.
const patience = time.Minute

// Session is one VM and its record. It goes from running through closing to
// closed, and only its owner goroutine moves it. It is safe for concurrent use.
type Session struct {
	record  recorder
	sink    *sensorSink
	policy  *glassboxv1.Policy
	opening *glassboxv1.SessionOpen

	// Set during the start, and nil where that failed first.
	vm     machine.Machine
	guest  *guestclient.Client
	sensor *guestkernel.Collector

	collectors sync.WaitGroup
	commands   atomic.Uint32
	// ends carries the first reason to end.
	ends chan *Ended

	// work counts callers' commands and transfers, whose results come before
	// the last event. admitting keeps new ones from starting once it is closing.
	work      sync.WaitGroup
	admitting sync.Mutex
	closing   bool
	// stopped ends when the guest is gone; cause is then settled.
	stopped context.Context //nolint:containedctx // the session's own lifetime
	stop    context.CancelFunc
	cause   *Ended

	// done is closed once these are set.
	done    chan struct{}
	summary *glassboxv1.SessionClose
	receipt ledger.Receipt
	err     error
}

func newSession(stream *ledger.Stream, policy *glassboxv1.Policy, opening *glassboxv1.SessionOpen) *Session {
	s := &Session{
		record: recorder{stream}, sink: &sensorSink{recorder: recorder{stream}, hits: map[uint32][]string{}},
		policy: policy, opening: opening, ends: make(chan *Ended, 1), done: make(chan struct{}),
	}
	s.stopped, s.stop = context.WithCancel(context.Background())
	return s
}

// ID names the session and its record.
func (s *Session) ID() record.StreamID { return s.record.ID() }

// Opening is the session's first event. Do not change it.
func (s *Session) Opening() *glassboxv1.SessionOpen { return s.opening }

// Done is closed when the session has ended and its record is sealed.
func (s *Session) Done() <-chan struct{} { return s.done }

// Close ends the session, unless something else already has, and returns its
// last event and the receipt for its final seal. An error means that the record
// is left for Recover; the VM is gone either way.
func (s *Session) Close(reason string) (*glassboxv1.SessionClose, ledger.Receipt, error) {
	s.end(&Ended{Reason: reason})
	<-s.done
	return s.summary, s.receipt, s.err
}

func (s *Session) end(cause *Ended) {
	select {
	case s.ends <- cause:
	default:
	}
}

// admit counts in a piece of work, which must end with s.work.Done.
func (s *Session) admit() error {
	s.admitting.Lock()
	closing := s.closing
	if !closing {
		s.work.Add(1)
	}
	s.admitting.Unlock()
	if closing {
		<-s.stopped.Done()
		return s.cause
	}
	return nil
}

// lose ends the session over a channel that broke, and returns why it ended.
func (s *Session) lose(err error) *Ended {
	s.end(guestFailure(err))
	<-s.stopped.Done()
	return s.cause
}

// own is the session's owner goroutine.
func (s *Session) own(ctx context.Context) {
	defer close(s.done)
	cause := s.awaitEnd()
	s.admitting.Lock()
	s.closing = true
	s.admitting.Unlock()

	cause = s.explain(cause)
	_ = s.record.append(event.SourceAPI, transition("closing", cause.Reason))
	if s.sensor != nil && !failed(cause.Reason) {
		if err := s.drain(ctx); err != nil {
			cause = s.explain(guestFailure(err))
		}
	}
	s.summary = &glassboxv1.SessionClose{Reason: cause.Reason, Message: text(cause.Message), Cleanup: cleanup(s.stopVM())}
	s.cause = cause
	s.stop()
	s.work.Wait()
	s.account()
	err := s.record.append(event.SourceAPI, closing(s.summary))
	s.receipt, s.err = s.record.Close(ctx)
	if s.err == nil {
		s.err = err
	}
}

func (s *Session) awaitEnd() *Ended {
	var expired <-chan time.Time
	if lifetime := s.opening.GetLimits().GetLifetime(); lifetime != nil {
		expired = time.After(lifetime.AsDuration())
	}
	select {
	case cause := <-s.ends:
		return cause
	case <-s.record.Failed():
		return ledgerFailure(s.record.Err())
	case <-expired:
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
	return s.sensor.Flush(ctx)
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
		s.summary.Usage, _ = s.vm.Usage()
		sources = append(sources, event.SourceHypervisor)
	}
	if s.sensor != nil {
		coverage = s.sensor.Coverage()
		sources = append(sources, event.SourceGuestKernel)
	}
	coverage.Sensors, s.summary.Coverage = sources, coverage

	reason, message := s.summary.GetReason(), s.summary.GetMessage()
	if reason == ReasonGuestGarbage {
		_ = s.record.append(event.SourceAPI, event.Observation{Kind: event.Finding, Outcome: event.Failure, Detail: &glassboxv1.Detail{
			Body: &glassboxv1.Detail_Finding{Finding: &glassboxv1.Finding{Reason: reason, Message: message}},
		}})
	}
	if s.sensor != nil && (failed(reason) || !coverage.GetDrained()) {
		coverage.Drained = false
		_ = s.record.append(event.SourceAPI, event.Observation{Kind: event.Gap, Outcome: event.Failure, Detail: &glassboxv1.Detail{
			Body: &glassboxv1.Detail_Gap{Gap: &glassboxv1.Gap{Reason: reason, Message: "the VM stopped before the guest had handed over its last records"}},
		}})
	}
}

func (s *Session) isClosing() bool {
	s.admitting.Lock()
	defer s.admitting.Unlock()
	return s.closing
}
