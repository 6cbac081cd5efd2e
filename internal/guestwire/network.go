package guestwire

import "net/netip"

// The guest's network card is a point-to-point link to the gateway, without ARP.
var (
	// GatewayAddress is also the name server in the template's /etc/resolv.conf.
	GatewayAddress = netip.MustParseAddr("198.18.0.1")
	GuestAddresses = []netip.Addr{netip.MustParseAddr("198.18.0.2"), netip.MustParseAddr("fd67:6c61:7373::2")}
)

const (
	// GuestMAC is the same in every session: no two share a link.
	GuestMAC = "02:67:6c:61:73:73"
	// MTU is as large as IP allows, since a guest pays for each packet, not each byte.
	MTU = 65520

	// TrustDir holds the certificates that the workload trusts.
	TrustDir = "/etc/glassbox"
	// AuthoritiesFile has those of its session.
	AuthoritiesFile = TrustDir + "/authorities.pem"
	// BundleFile has those and the template's.
	BundleFile = TrustDir + "/bundle.pem"
)
