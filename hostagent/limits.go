//go:build linux

package hostagent

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/docker/go-units"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// CompleteLimits fills in defaults, and refuses what no session can have.
// There is no default for execution time or lifetime: those stay unbounded.
func CompleteLimits(asked *glassboxv1.Limits) (*glassboxv1.Limits, error) {
	limits := &glassboxv1.Limits{
		MemoryBytes:   cmp.Or(asked.GetMemoryBytes(), 512<<20),
		DiskBytes:     cmp.Or(asked.GetDiskBytes(), 2<<30),
		Processes:     cmp.Or(asked.GetProcesses(), 512),
		CpuMillis:     cmp.Or(asked.GetCpuMillis(), 1000),
		ExecutionTime: asked.GetExecutionTime(),
		Lifetime:      asked.GetLifetime(),
	}
	size := func(n uint64) string { return units.BytesSize(float64(n)) }
	count := func(n uint64) string { return fmt.Sprint(n) }
	cores := func(n uint64) string { return fmt.Sprint(float64(n)/1000, " cores") }
	return limits, errors.Join(
		within("memory", limits.GetMemoryBytes(), 16<<20, 112<<30, size),
		within("disk", limits.GetDiskBytes(), 1<<20, 900<<30, size),
		within("process", uint64(limits.GetProcesses()), 1, 30_000, count),
		within("CPU", uint64(limits.GetCpuMillis()), 100, 32_000, cores),
	)
}

func within(name string, value, least, most uint64, show func(uint64) string) error {
	if value < least || value > most {
		return fmt.Errorf("the %s limit is %s; it must be from %s to %s", name, show(value), show(least), show(most))
	}
	return nil
}
