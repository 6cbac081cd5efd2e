//go:build linux

package jail

import (
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Usage is what a process has cost so far.
type Usage struct {
	Wall, CPU time.Duration
	// Throttled is how long its CPU cap held it back.
	Throttled       time.Duration
	PeakMemoryBytes uint64
	// WrittenBytes counts what it sent to storage.
	WrittenBytes uint64
}

// Usage works during the process's life and after it, with or without a cgroup.
func (p *Process) Usage() Usage {
	p.measuring.Lock()
	defer p.measuring.Unlock()
	p.usage.Throttled = max(p.usage.Throttled, p.cgroup.throttled())
	select {
	case <-p.done:
		// Its final peak memory would include its parent's, so the last reading stands.
		p.usage.CPU = max(p.usage.CPU, p.state.UserTime()+p.state.SystemTime())
		p.usage.Wall = p.ended.Sub(p.started)
		if final, ok := p.state.SysUsage().(*syscall.Rusage); ok {
			p.usage.WrittenBytes = uint64(final.Oublock) * 512
		}
	default:
		// The id of another process's CPU clock, as clock_getcpuclockid(3) makes it.
		clock := int32(^p.PID<<3 | 2)
		var spent unix.Timespec
		if unix.ClockGettime(clock, &spent) == nil {
			p.usage.CPU = time.Duration(spent.Nano())
		}
		status := counters(fmt.Sprintf("/proc/%d/status", p.PID))
		p.usage.PeakMemoryBytes = max(p.usage.PeakMemoryBytes, status["VmHWM"]<<10)
		p.usage.WrittenBytes = max(p.usage.WrittenBytes, counters(fmt.Sprintf("/proc/%d/io", p.PID))["write_bytes"])
		p.usage.Wall = time.Since(p.started)
	}
	return p.usage
}

// FiltersItself reports whether a thread of the program has added a seccomp
// filter to those that it inherited from us and the jailer.
func (p *Process) FiltersItself() bool {
	const count = "Seccomp_filters"
	inherited := counters("/proc/self/status")[count] + 1
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.PID))
	return slices.ContainsFunc(threads, func(status string) bool { return counters(status)[count] > inherited })
}
