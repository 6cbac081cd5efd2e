// Package hypervisor reports what the host sees of a VM from outside: its
// start, its resource use, and how it ended. Nothing here asks the guest.
package hypervisor

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// VM is what a driver shows of a machine.
type VM interface {
	Describe() *glassboxv1.VmStart
	// Usage also returns how long a CPU cap has held the VM back.
	Usage() (use *glassboxv1.ResourceUse, throttled time.Duration)
	// Done is closed when the VMM has ended, after which Ending is valid.
	Done() <-chan struct{}
	Ending() Ending
}

// Ending is how a VMM ended.
type Ending struct {
	// Requested means that the host stopped it.
	Requested bool
	// Panicked means that the guest crashed or reset itself.
	Panicked bool
	// DiskFailed means that the host could not store what the guest wrote.
	DiskFailed   bool
	Code, Signal int
	// The last bytes of the guest's console and of the VMM's standard error.
	Console, Stderr []byte
}

const (
	sampleEvery = time.Second
	// After the first, floods of throttling fold into one event per reportEvery.
	reportEvery = 10 * time.Second
	// A VM that has used less than this since its last report is idle, and gets none.
	notableCPU = 500 * time.Millisecond
	// Less than this in a sample is a VMM's own threads grazing the cap.
	notableThrottling = 50 * time.Millisecond
)

// Watch reports on vm until it has ended.
func Watch(vm VM, report func(event.Observation)) {
	report(event.Observation{Kind: event.VMStart, Outcome: event.Success, Detail: &glassboxv1.Detail{
		Body: &glassboxv1.Detail_VmStart{VmStart: vm.Describe()},
	}})
	m := meter{vm: vm, report: report, usageAt: time.Now()}
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			m.sample(now)
		case <-vm.Done():
			use, throttled := vm.Usage()
			m.reportThrottling(throttled)
			reportEnding(vm.Ending(), use, report)
			return
		}
	}
}

// meter remembers what has been reported.
type meter struct {
	vm     VM
	report func(event.Observation)

	cpu, throttled       time.Duration
	usageAt, throttledAt time.Time
}

func (m *meter) sample(now time.Time) {
	use, throttled := m.vm.Usage()
	if now.Sub(m.throttledAt) >= reportEvery && m.reportThrottling(throttled) {
		m.throttledAt = now
	}
	if cpu := use.GetCpuTime().AsDuration(); now.Sub(m.usageAt) >= reportEvery && cpu-m.cpu >= notableCPU {
		m.cpu, m.usageAt = cpu, now
		m.report(event.Observation{Kind: event.VMUsage, Outcome: event.Success, Detail: &glassboxv1.Detail{
			Body: &glassboxv1.Detail_VmUsage{VmUsage: use},
		}})
	}
}

func (m *meter) reportThrottling(total time.Duration) bool {
	if total-m.throttled < notableThrottling {
		return false
	}
	hit := &glassboxv1.LimitHit{Limit: event.LimitCPU, Count: 1, Throttled: durationpb.New(total - m.throttled)}
	m.throttled = total
	m.report(event.Observation{Kind: event.Limit, Outcome: event.Denied, Detail: &glassboxv1.Detail{
		Body: &glassboxv1.Detail_Limit{Limit: hit},
	}})
	return true
}

func reportEnding(ending Ending, use *glassboxv1.ResourceUse, report func(event.Observation)) {
	if ending.Panicked {
		report(event.Observation{Kind: event.VMPanic, Outcome: event.Failure, Detail: &glassboxv1.Detail{
			Body: &glassboxv1.Detail_VmPanic{VmPanic: &glassboxv1.VmPanic{ConsoleTail: ending.Console}},
		}})
	}
	exit, outcome := &glassboxv1.VmExit{Requested: true, Usage: use}, event.Success
	if !ending.Requested {
		exit = &glassboxv1.VmExit{Code: int32(ending.Code), Signal: int32(ending.Signal), Usage: use, StderrTail: ending.Stderr}
		outcome = event.Failure
	}
	report(event.Observation{Kind: event.VMExit, Outcome: outcome, Detail: &glassboxv1.Detail{
		Body: &glassboxv1.Detail_VmExit{VmExit: exit},
	}})
}
