package netpolicy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// ErrWidens is a lower level that asks for what a higher one refuses.
var ErrWidens = errors.New("goes beyond what a higher level allows")

// Narrow puts upper's network and packages above lower's, which it changes.
func Narrow(upper, lower *glassboxv1.Policy) error {
	if len(lower.GetAbove()) > 0 {
		return errors.New("above is set by Glassbox; leave it out")
	}
	if lower.GetNetwork() == nil && lower.GetPackages() == nil {
		lower.Network, lower.Packages, lower.Above = upper.GetNetwork(), upper.GetPackages(), upper.GetAbove()
		return nil
	}
	if err := checkWithin(upper, lower); err != nil {
		return err
	}
	// Only on request: an empty list, as a program may compute one, must allow nothing.
	if lower.Network = cmp.Or(lower.GetNetwork(), &glassboxv1.NetworkPolicy{Inherit: true}); lower.GetNetwork().GetInherit() {
		lower.Network.Allow = slices.Concat(lower.GetNetwork().GetAllow(), upper.GetNetwork().GetAllow())
		lower.Network.Internet = upper.GetNetwork().GetInternet()
	}
	if lower.Packages = cmp.Or(lower.GetPackages(), &glassboxv1.PackagePolicy{Inherit: true}); lower.GetPackages().GetInherit() {
		lower.Packages.Registries = slices.Concat(lower.GetPackages().GetRegistries(), upper.GetPackages().GetRegistries())
	}
	lower.Above = append(slices.Clone(upper.GetAbove()), &glassboxv1.PolicyLevel{Network: upper.GetNetwork(), Packages: upper.GetPackages()})
	return nil
}

// checkWithin finds what plainly could never be used. It is a courtesy: safety
// rests on every level being asked.
func checkWithin(upper, lower *glassboxv1.Policy) error {
	higher, err := Compile(upper)
	if err != nil {
		return err
	}
	own, err := compileLevel("", lower.GetNetwork(), lower.GetPackages())
	if err != nil {
		return err
	}
	if own.network.GetInternet() && !upper.GetNetwork().GetInternet() {
		return fmt.Errorf("network.internet %w", ErrWidens)
	}
	for _, r := range own.allow {
		if verdict := higher.covers(r); !verdict.Allowed {
			return fmt.Errorf("%s %w: %s", r.place, ErrWidens, verdict.Message)
		}
	}
	have, want := higher.Limits(), (&Policy{levels: []*level{own}}).Limits()
	want.WildcardBytes.Value = own.network.GetWildcardBytes()
	for _, pair := range [][2]Limit{
		{have.BytesPerSecond, want.BytesPerSecond}, {have.Bytes, want.Bytes}, {have.SentBytes, want.SentBytes},
		{have.WildcardBytes, want.WildcardBytes}, {have.PackageBytes, want.PackageBytes},
	} {
		if pair[0].Value != 0 && pair[1].Value > pair[0].Value {
			return fmt.Errorf("%s %w: %d", pair[1].Rule, ErrWidens, pair[0].Value)
		}
	}
	return nil
}

// covers says whether p allows a lower rule's hosts on any of its ports. A
// wildcard's own text serves as a name, which only a wider wildcard matches.
func (p *Policy) covers(r rule) (verdict Verdict) {
	ports := r.ports
	if len(ports) == 0 {
		ports = []uint16{443}
		for _, higher := range p.levels[0].allow {
			ports = append(ports, higher.ports...)
		}
	}
	for _, port := range ports {
		t := Target{Name: r.hosts.name, Port: port}
		if !r.byName() {
			t.Addr = r.cidr.Addr()
		}
		verdict = p.Connect(t)
		if shut, isShut := Shut(r.cidr.Addr(), nil); verdict.Allowed && isShut && r.opens(r.cidr.Addr(), shut) {
			verdict = p.Address(t, r.cidr.Addr(), nil)
		}
		if verdict.Allowed {
			break
		}
	}
	return verdict
}
