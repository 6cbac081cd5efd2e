//go:build linux

package hostagent

import "github.com/glassbox/glassbox/hostagent/internal/packages"

// ErasePackages removes what the gateway has cached for a tenant.
func ErasePackages(dataDir, tenant string) error {
	return packages.NewCache(dataDir, tenant, 0).Erase()
}
