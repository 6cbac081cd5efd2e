//go:build linux

package qemu

import (
	"bufio"
	"os"
	"strings"
	"time"
)

// firstCPU returns the fields of /proc/cpuinfo's first entry.
func firstCPU() map[string]string {
	fields := map[string]string{}
	file, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return fields
	}
	defer file.Close()
	for lines := bufio.NewScanner(file); lines.Scan() && lines.Text() != ""; {
		name, value, _ := strings.Cut(lines.Text(), ":")
		fields[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return fields
}

func timestampCounter() uint64

// timestampKHz measures the host's timestamp counter, which is also an
// emulated guest's. The kernel tells no one its own figure.
func timestampKHz() uint64 {
	// Of many readings, the one least disturbed by the scheduler.
	read := func() (ticks uint64, at time.Time) {
		best := ^uint64(0)
		for range 100 {
			before, now, after := timestampCounter(), time.Now(), timestampCounter()
			if after-before < best {
				best, ticks, at = after-before, before, now
			}
		}
		return ticks, at
	}
	first, start := read()
	time.Sleep(100 * time.Millisecond)
	last, end := read()
	return (last - first) * uint64(time.Millisecond) / uint64(end.Sub(start))
}
