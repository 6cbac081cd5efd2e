//go:build linux

package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/docker/go-units"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/internal/settings"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// ErrCeiling is a request for more than its tenant may have.
var ErrCeiling = errors.New("above the tenant's ceiling")

const defaultLifetime = 15 * time.Minute

// Limits completes a request's limits from the tenant's defaults, and then
// from the built-in ones as far as the tenant's ceilings allow.
func Limits(tenant *glassboxv1.Tenant, asked *glassboxv1.Limits) (*glassboxv1.Limits, error) {
	asked = settings.Overlay(settings.Overlay(&glassboxv1.Limits{}, tenant.GetDefaultLimits()), asked)
	builtIn, err := hostagent.CompleteLimits(nil)
	most := tenant.GetMaxLimits()
	limits := &glassboxv1.Limits{
		MemoryBytes: choose(&err, "memory_bytes", asked.GetMemoryBytes(), builtIn.GetMemoryBytes(), most.GetMemoryBytes()),
		DiskBytes:   choose(&err, "disk_bytes", asked.GetDiskBytes(), builtIn.GetDiskBytes(), most.GetDiskBytes()),
		Processes:   choose(&err, "processes", asked.GetProcesses(), builtIn.GetProcesses(), most.GetProcesses()),
		CpuMillis:   choose(&err, "cpu_millis", asked.GetCpuMillis(), builtIn.GetCpuMillis(), most.GetCpuMillis()),
		Lifetime:    durationpb.New(choose(&err, "lifetime", asked.GetLifetime().AsDuration(), defaultLifetime, most.GetLifetime().AsDuration())),
	}
	longest := most.GetExecutionTime().AsDuration()
	if each := choose(&err, "execution_time", asked.GetExecutionTime().AsDuration(), longest, longest); each > 0 {
		limits.ExecutionTime = durationpb.New(each)
	}
	if err != nil {
		return nil, err
	}
	return hostagent.CompleteLimits(limits)
}

func choose[N uint32 | uint64 | time.Duration](failure *error, field string, asked, builtIn, most N) N {
	if asked > most && most != 0 {
		show := func(n N) any {
			if strings.HasSuffix(field, "_bytes") {
				return units.BytesSize(float64(n))
			}
			return n
		}
		*failure = fmt.Errorf("limits.%s is %v, %w of %v", field, show(asked), ErrCeiling, show(most))
	}
	return cmp.Or(asked, min(builtIn, most))
}
