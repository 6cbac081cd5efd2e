//go:build linux

package config

import (
	"fmt"
	"strconv"

	"github.com/docker/go-units"

	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/internal/settings"
)

// completePools fills in each pool's limits, and refuses pools that an idle host could not hold.
func (c *Config) completePools() error {
	var count, memory uint64
	for i, pool := range c.GetPools() {
		if name := pool.GetTemplate(); name != "" && name != "base" && pool.GetTenant() == "" {
			return settings.At(fmt.Errorf("%q is a tenant's template; name that tenant in the pool's `tenant`", name), "pools", strconv.Itoa(i), "template")
		}
		usual, err := Limits(c.Tenant(pool.GetTenant()), nil)
		if err == nil {
			pool.Limits, err = hostagent.CompleteLimits(settings.Overlay(usual, pool.GetLimits()))
		}
		if err != nil {
			return settings.At(err, "pools", strconv.Itoa(i), "limits")
		}
		count += uint64(pool.GetCount())
		memory += uint64(pool.GetCount()) * pool.GetLimits().GetMemoryBytes()
		if most := c.GetCapacity().GetSessions(); count > uint64(most) {
			err = fmt.Errorf("the pools would hold %d VMs, and capacity.sessions is %d; lower one or raise the other", count, most)
		} else if most := c.GetCapacity().GetMemoryBytes(); most != 0 && memory > most {
			err = fmt.Errorf("the pools would count for %s, and capacity.memory_bytes is %s; lower one or raise the other",
				units.BytesSize(float64(memory)), units.BytesSize(float64(most)))
		}
		if err != nil {
			return settings.At(err, "pools", strconv.Itoa(i), "count")
		}
	}
	return nil
}
