package policytext

import (
	"net/netip"
	"slices"

	"github.com/glassbox/glassbox/internal/netpolicy"
)

// Opening writes the smallest cidr for each shut range that addresses fall in,
// IPv4 first. It never opens a metadata address. own are the host's addresses.
func Opening(addresses, own []netip.Addr) (cidrs []string) {
	sorted := make([]netip.Addr, len(addresses))
	for i, address := range addresses {
		sorted[i] = address.Unmap().WithZone("")
	}
	slices.SortFunc(sorted, netip.Addr.Compare)
	var ranges []netip.Prefix
	var last netpolicy.ShutRange
	for _, address := range sorted {
		shut, isShut := netpolicy.Shut(address, own)
		switch {
		case !isShut || shut.Kind == netpolicy.Metadata:
			continue
		case shut != last || !shut.Contains(address):
			ranges = append(ranges, netip.PrefixFrom(address, address.BitLen()))
		}
		last = shut
		for cover := &ranges[len(ranges)-1]; !cover.Contains(address) && cover.Bits() > 0; {
			*cover = netip.PrefixFrom(cover.Addr(), cover.Bits()-1).Masked()
		}
	}
	for _, cover := range ranges {
		if cover.IsSingleIP() {
			cidrs = append(cidrs, cover.Addr().String())
		} else {
			cidrs = append(cidrs, cover.String())
		}
	}
	return slices.Compact(cidrs)
}
