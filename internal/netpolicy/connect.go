package netpolicy

import (
	"net/netip"
	"slices"
)

// Name says whether any connection to a name could be allowed.
func (p *Policy) Name(name string) Verdict {
	t := Target{Name: name}
	return p.decide(func(l *level) Verdict {
		for _, r := range l.deny {
			if r.picks(t) && len(r.ports) == 0 && !r.aboutRequests() {
				return Refusal(r.place, "%s is denied", name)
			}
		}
		if at := slices.IndexFunc(l.allow, func(r rule) bool { return r.picks(t) }); at >= 0 {
			return allowed(l.allow[at].place)
		}
		return l.otherwise(name)
	})
}

func (l *level) otherwise(what any) Verdict {
	if l.network.GetInternet() {
		return allowed(l.prefix + "network.internet")
	}
	return Refusal(l.prefix+"network.allow", "no rule allows %v", what)
}

// WildcardBytes is how much of a name was the workload's own choice under a wildcard.
func (p *Policy) WildcardBytes(name string) (most int) {
	for _, l := range p.levels {
		chosen := len(name)
		for _, r := range l.allow {
			if r.hosts.hasName(name) {
				chosen = min(chosen, r.hosts.wildBytes(name))
			}
		}
		if l.network.GetInternet() {
			continue
		}
		// A level that spells the name out leaves no choice.
		if chosen == 0 {
			return 0
		}
		most = max(most, chosen)
	}
	return most
}

// Connect says whether a connection may be attempted. Address has the last word.
func (p *Policy) Connect(t Target) Verdict {
	return p.decide(func(l *level) Verdict {
		for _, r := range l.deny {
			if r.picks(t) && r.hasPort(t.Port) && !r.aboutRequests() {
				return Refusal(r.place, "%v is denied", t)
			}
		}
		if rules := l.allowing(t); len(rules) > 0 {
			return allowed(rules[0].place)
		}
		if l.names(t) {
			return Refusal(l.prefix+"network.allow", "no rule allows port %d of %s", t.Port, t.Host())
		}
		return l.otherwise(t)
	})
}

// allowing lists the allow rules and registries that cover a connection.
func (l *level) allowing(t Target) (rules []*rule) {
	for i := range l.allow {
		if r := &l.allow[i]; r.picks(t) && r.hasPort(t.Port) {
			rules = append(rules, r)
		}
	}
	return rules
}

// names reports whether an entry is about t's name, which internet then does not cover.
func (l *level) names(t Target) bool {
	return slices.ContainsFunc(l.allow, func(r rule) bool { return r.hosts.hasName(t.Name) })
}

// Address says whether addr may be dialled for a target that Connect allowed.
// own are this host's addresses.
func (p *Policy) Address(t Target, addr netip.Addr, own []netip.Addr) Verdict {
	shut, isShut := Shut(addr, own)
	direct := Target{Addr: addr, Port: t.Port}
	return p.decide(func(l *level) Verdict {
		for _, r := range l.deny {
			if r.cidr.IsValid() && r.picks(direct) && r.hasPort(t.Port) {
				return Refusal(r.place, "%v is denied", addr)
			}
		}
		if !isShut {
			return allowed("")
		}
		for _, r := range l.allow {
			// Below the highest level, a name alone keeps the ranges that were opened to it.
			if l != p.levels[len(p.levels)-1] && r.byName() && !r.cidr.IsValid() && r.picks(t) && r.hasPort(t.Port) {
				return allowed(r.place)
			}
			// A range that is limited to some requests opens nothing for a name, whose own rules would apply.
			if (r.picks(t) || r.picks(direct) && !r.inspect) && r.hasPort(t.Port) && r.opens(addr, shut) {
				return allowed(r.place)
			}
		}
		return Refusal(l.prefix+"network.allow", "%v is a %s address, which only a cidr within %v opens", addr, shut.Kind, shut.Prefix)
	})
}

// Inspects reports whether some rule needs to see a connection's requests.
func (p *Policy) Inspects(t Target) bool {
	return slices.ContainsFunc(p.levels, func(l *level) bool {
		return slices.ContainsFunc(l.allowing(t), func(r *rule) bool { return r.inspect }) ||
			slices.ContainsFunc(l.deny, func(r rule) bool { return r.aboutRequests() && r.picks(t) && r.hasPort(t.Port) })
	})
}

// IsRegistry reports whether a registry is at t.
func (p *Policy) IsRegistry(t Target) bool {
	return slices.ContainsFunc(p.levels, func(l *level) bool {
		return slices.ContainsFunc(l.allowing(t), func(r *rule) bool { return r.forRegistry })
	})
}
