//go:build linux

package gateway

import (
	"crypto/x509"
	"regexp"
)

// ForkHostname is the hostname of the fork with this id. No /etc/hosts has it, so the gateway resolves it.
func ForkHostname(session string) string { return "glassbox-" + session[:12] }

var forkHostname = regexp.MustCompile(`^glassbox-[0-9a-f]{12}$`)

// Inherit is Continue for a fork. It keeps the addresses that the guest has been
// told, and has an authority and budgets of its own.
func (g *Gateway) Inherit(from Notes) error {
	key, err := x509.MarshalECPrivateKey(g.authority.key)
	if err != nil {
		return err
	}
	return g.Continue(Notes{Certificate: g.authority.certificate.Raw, Key: key, Addresses: from.Addresses, WildcardBytes: from.WildcardBytes})
}
