//go:build linux

package guest

import (
	"os"
	"time"
)

// slackenTimers lets PID 1's sleeps last until the kernel's next tick. Whenever
// a Go program wakes, its monitor thread polls every 20 µs, and here each poll
// takes the CPU from the workload. Children inherit the slack, so call this
// after the agent has started.
func slackenTimers() error {
	threads, err := os.ReadDir("/proc/self/task")
	if err != nil {
		return err
	}
	var settings []setting
	for _, thread := range threads {
		settings = append(settings, setting{"/proc/" + thread.Name() + "/timerslack_ns", (10 * time.Millisecond).Nanoseconds()})
	}
	return apply(settings...)
}
