// Package netpolicy decides what a session may reach. It does no I/O. An action
// is allowed only if every level of the policy allows it, so that no lower
// level can widen a higher one, however it is written.
package netpolicy

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/glassbox/glassbox/internal/registry"
	"github.com/glassbox/glassbox/internal/settings"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Policy is safe for concurrent use.
type Policy struct {
	// levels has the session's own first.
	levels []*level
}

type level struct {
	// prefix leads to it in the sealed policy: "" or "above[0].".
	prefix      string
	network     *glassboxv1.NetworkPolicy
	packages    *glassboxv1.PackagePolicy
	allow, deny []rule
	registries  []*registry.Registry
	packageRules
}

// Verdict is a decision, with its grounds.
type Verdict struct {
	Allowed bool
	// Rule is the place in the policy that decided.
	Rule string
	// Message says why it was refused.
	Message string
}

// Error lets a refusal travel as an error.
func (v Verdict) Error() string { return v.Message + " (" + v.Rule + ")" }

func allowed(rule string) Verdict { return Verdict{Allowed: true, Rule: rule} }

// Refusal words a denial.
func Refusal(rule, format string, arguments ...any) Verdict {
	return Verdict{Rule: rule, Message: fmt.Sprintf(format, arguments...)}
}

// Compile checks a policy's network, packages and higher levels. A nil policy
// allows nothing. Errors are *settings.FieldError.
func Compile(given *glassboxv1.Policy) (*Policy, error) {
	own, err := compileLevel("", given.GetNetwork(), given.GetPackages())
	if err != nil {
		return nil, err
	}
	p := &Policy{levels: []*level{own}}
	for i, above := range slices.Backward(given.GetAbove()) {
		higher, err := compileLevel(fmt.Sprintf("above[%d].", i), above.GetNetwork(), above.GetPackages())
		if err != nil {
			return nil, settings.At(err, "above", strconv.Itoa(i))
		}
		p.levels = append(p.levels, higher)
	}
	return p, nil
}

// each calls compile for every entry of a list, and gives an error its place.
func each[T any](l *level, section, list string, entries []T, compile func(entry T, place string) error) error {
	for i, entry := range entries {
		if err := compile(entry, fmt.Sprintf("%s%s.%s[%d]", l.prefix, section, list, i)); err != nil {
			return settings.At(err, section, list, strconv.Itoa(i))
		}
	}
	return nil
}

func compileLevel(prefix string, network *glassboxv1.NetworkPolicy, packages *glassboxv1.PackagePolicy) (*level, error) {
	l := &level{prefix: prefix, network: network, packages: packages}
	into := func(rules *[]rule) func(*glassboxv1.NetworkRule, string) error {
		return func(given *glassboxv1.NetworkRule, place string) error {
			r, err := compileRule(given, rules == &l.allow)
			r.place = place
			*rules = append(*rules, r)
			return err
		}
	}
	return l, cmp.Or(
		each(l, "network", "allow", network.GetAllow(), into(&l.allow)),
		each(l, "network", "deny", network.GetDeny(), into(&l.deny)),
		each(l, "packages", "registries", packages.GetRegistries(), l.addRegistry),
		l.compilePackageRules(),
	)
}

func (l *level) addRegistry(given *glassboxv1.Registry, place string) (err error) {
	added := &registry.Registry{}
	if added.Manager, err = registry.ParseManager(given.GetManager()); err != nil {
		return err
	}
	for i, text := range append([]string{given.GetUrl()}, given.GetFiles()...) {
		u, err := registry.ParseURL(text)
		if err != nil {
			return err
		}
		target, err := ParseTarget(u.Hostname(), registry.Port(u))
		if err != nil {
			return err
		}
		r := rule{place: place, hosts: Hosts{name: target.Name}, ports: []uint16{target.Port}, inspect: true, forRegistry: true}
		if target.Name == "" {
			r.cidr = netip.PrefixFrom(unwrap(target.Addr), unwrap(target.Addr).BitLen())
		} else if given.GetCidr() != "" {
			if r.cidr, err = parseRange(given.GetCidr()); err != nil {
				return err
			}
		}
		if l.allow = append(l.allow, r); i == 0 {
			added.URL = u
		} else {
			added.Files = append(added.Files, u)
		}
	}
	l.registries = append(l.registries, added)
	return nil
}

// decide returns the first refusal, or else the session's own level's grounds.
func (p *Policy) decide(ask func(*level) Verdict) (verdict Verdict) {
	// The highest level speaks first: changing a lower one would not help.
	for _, l := range slices.Backward(p.levels) {
		if verdict = ask(l); !verdict.Allowed {
			break
		}
	}
	return verdict
}

// Limit is the tightest that any level sets. A Value of 0 means none.
type Limit struct {
	Value uint64
	Rule  string
}

// Limits are a policy's bounds on amounts.
type Limits struct{ BytesPerSecond, Bytes, SentBytes, WildcardBytes, PackageBytes Limit }

const defaultWildcardBytes = 1024

// Limits returns the bounds that hold under all levels.
func (p *Policy) Limits() (all Limits) {
	for _, l := range p.levels {
		tighten := func(limit *Limit, value uint64, rule string) {
			if value != 0 && (limit.Value == 0 || value < limit.Value) {
				*limit = Limit{value, l.prefix + rule}
			}
		}
		tighten(&all.BytesPerSecond, l.network.GetBytesPerSecond(), "network.bytes_per_second")
		tighten(&all.Bytes, l.network.GetMaxBytes(), "network.max_bytes")
		tighten(&all.SentBytes, l.network.GetMaxSentBytes(), "network.max_sent_bytes")
		tighten(&all.PackageBytes, l.packages.GetMaxBytes(), "packages.max_bytes")
		wildcard := l.network.GetWildcardBytes()
		// The default belongs to the highest level that has a wildcard.
		if wildcard == 0 && l == p.highestWithWildcard() {
			wildcard = defaultWildcardBytes
		}
		tighten(&all.WildcardBytes, wildcard, "network.wildcard_bytes")
	}
	return all
}

func (p *Policy) highestWithWildcard() *level {
	for _, l := range slices.Backward(p.levels) {
		if slices.ContainsFunc(l.allow, func(r rule) bool { return r.byName() && r.hosts.name[0] == '*' }) {
			return l
		}
	}
	return nil
}

// Registries are those of the session's own level.
func (p *Policy) Registries() []*registry.Registry { return p.levels[0].registries }

// Offline returns the setting that forbids contacting registries, if any does.
func (p *Policy) Offline() (rule string, offline bool) {
	for _, l := range p.levels {
		if l.packages.GetOffline() {
			return l.prefix + "packages.offline", true
		}
	}
	return "", false
}
