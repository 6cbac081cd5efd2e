//go:build linux

package gateway

import (
	"crypto/x509"
	"errors"
	"net/netip"
)

var errPaused = errors.New("the session was paused")

// Notes are what a guest relies on its gateway to remember, and what it has
// used up. They hold the authority's key, and are stored as JSON.
type Notes struct {
	Certificate   []byte                `json:"certificate"`
	Key           []byte                `json:"key"`
	Addresses     map[string]netip.Addr `json:"addresses"`
	WildcardBytes uint64                `json:"wildcard_bytes"`
	Sent          uint64                `json:"sent"`
	Received      uint64                `json:"received"`
	PackageBytes  uint64                `json:"package_bytes"`
	Connections   uint64                `json:"connections"`
}

// Pause cuts every connection, while the guest can still be told.
func (g *Gateway) Pause() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for c := range g.open {
		c.cut(errPaused)
	}
}

// Notes is for after Serve has returned.
func (g *Gateway) Notes() (Notes, error) {
	key, err := x509.MarshalECPrivateKey(g.authority.key)
	return Notes{
		Certificate: g.authority.certificate.Raw, Key: key, Addresses: g.names.addresses, WildcardBytes: g.names.chosen,
		Sent: g.sent.Load(), Received: g.received.Load(), PackageBytes: g.config.Packages.Delivered().Load(), Connections: g.lastID,
	}, err
}

// Continue takes over from the gateway whose notes these are, before Serve.
func (g *Gateway) Continue(from Notes) error {
	certificate, errCertificate := x509.ParseCertificate(from.Certificate)
	key, errKey := x509.ParseECPrivateKey(from.Key)
	g.authority, g.lastID = &authority{certificate, key}, from.Connections
	g.sent.Store(from.Sent)
	g.received.Store(from.Received)
	g.config.Packages.Delivered().Store(from.PackageBytes)
	n := &g.names
	n.addresses, n.byAddress, n.chosen = from.Addresses, map[netip.Addr]string{}, from.WildcardBytes
	if len(from.Addresses) == 0 {
		n.addresses = nil // which is what has the first address chosen
	}
	for name, address := range from.Addresses {
		if n.byAddress[address] = name; n.last.Less(address) {
			n.last = address
		}
	}
	return errors.Join(errCertificate, errKey)
}
