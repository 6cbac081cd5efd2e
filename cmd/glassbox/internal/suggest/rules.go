package suggest

import (
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/cmd/glassbox/internal/policytext"
	"github.com/glassbox/glassbox/internal/netpolicy"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// addRules goes in rounds, each for what the earlier ones leave unmet. So what
// was refused never widens an unmarked rule.
func (d *draft) addRules(needs []need) error {
	for _, round := range []struct {
		kind    kind
		refused bool
	}{{stream, false}, {request, false}, {stream, true}, {request, true}, {contact, true}, {contact, false}, {lookup, true}, {lookup, false}} {
		soFar, err := netpolicy.Compile(&glassboxv1.Policy{
			Network: &glassboxv1.NetworkPolicy{Allow: d.rules.entries}, Packages: &glassboxv1.PackagePolicy{Registries: d.sources.entries},
		})
		if err != nil {
			return err
		}
		var unmet []need
		for _, n := range needs {
			if n.kind == round.kind && (n.refusedBy != "") == round.refused && !d.meets(soFar, n) {
				unmet = append(unmet, n)
			}
		}
		var found []candidate
		for len(unmet) > 0 {
			same := 1
			for same < len(unmet) && unmet[same].target == unmet[0].target {
				same++
			}
			found, unmet = append(found, d.rulesFor(unmet[:same])...), unmet[same:]
		}
		for _, c := range joinPorts(found) {
			d.rules.add(c.rule, policytext.Rule(c.rule), c.review)
		}
	}
	return nil
}

// permittedBy leaves the address aside.
func (n need) permittedBy(policy *netpolicy.Policy) bool {
	switch n.kind {
	case lookup:
		return policy.Name(n.target.Name).Allowed
	case request:
		if n.redirected {
			return policy.Redirect(n.target, n.parsed()).Allowed
		}
		return policy.Request(n.target, n.method, n.parsed()).Allowed
	}
	return policy.Connect(n.target).Allowed && (n.kind == contact || !policy.Inspects(n.target))
}

func (n need) parsed() *url.URL {
	if u, err := url.Parse(n.url); err == nil {
		return u
	}
	return &url.URL{}
}

func (d *draft) meets(policy *netpolicy.Policy, n need) bool {
	return n.permittedBy(policy) && (n.kind == lookup ||
		!slices.ContainsFunc(d.leadsTo(n.target, n.refusedBy != ""), func(address netip.Addr) bool {
			return !policy.Address(n.target, address, d.own).Allowed
		}))
}

// candidate is a rule, and why its reader should look at it.
type candidate struct {
	rule   *glassboxv1.NetworkRule
	review []string
}

// rulesFor meets needs of one kind and target.
func (d *draft) rulesFor(needs []need) (found []candidate) {
	target, refused := needs[0].target, needs[0].refusedBy != ""
	var review []string
	for _, n := range needs {
		if reason := "refused by " + n.refusedBy; refused && !slices.Contains(review, reason) {
			review = append(review, reason)
		}
	}
	shapes := []candidate{{rule: &glassboxv1.NetworkRule{}}}
	switch needs[0].kind {
	case request:
		shapes = d.requestRules(needs)
	case contact:
		shapes[0].review = []string{"what it sent is not in the record"}
	case lookup:
		shapes[0].review = []string{"only looked up, so the ports are a guess"}
	}
	for _, cidr := range d.rangesFor(target, refused) {
		for _, shape := range shapes {
			rule := proto.CloneOf(shape.rule)
			if rule.Host, rule.Cidr = target.Name, cidr; target.Port != 0 {
				rule.Ports = []uint32{uint32(target.Port)}
			}
			found = append(found, candidate{rule, slices.Concat(review, shape.review)})
		}
	}
	return found
}

// rangesFor gives the cidr of each rule that a target needs: one empty text for
// a public name, and none at all for metadata.
func (d *draft) rangesFor(target netpolicy.Target, refusedToo bool) []string {
	addresses := d.leadsTo(target, refusedToo)
	slices.SortFunc(addresses, netip.Addr.Compare)
	usable := slices.DeleteFunc(slices.Clone(addresses), func(address netip.Addr) bool {
		shut, _ := netpolicy.Shut(address, nil)
		if shut.Kind != netpolicy.Metadata {
			return false
		}
		line := policytext.Rule(&glassboxv1.NetworkRule{Host: target.Name, Cidr: address.String()})
		if !slices.Contains(d.metadata, line) {
			d.metadata = append(d.metadata, line)
		}
		return true
	})
	switch ranges := policytext.Opening(usable, d.own); {
	case len(usable) == 0 && len(addresses) > 0:
		return nil
	case target.Name == "":
		return []string{target.Addr.String()}
	case len(ranges) > 0:
		return ranges
	}
	return []string{""}
}

// requestRules gives one rule to the methods that share their paths.
func (d *draft) requestRules(needs []need) (shapes []candidate) {
	byMethod := map[string][]*url.URL{}
	for _, n := range needs {
		if method := strings.ToUpper(n.method); netpolicy.IsMethod(method) {
			byMethod[method] = append(byMethod[method], n.parsed())
		} else {
			d.impossible["the method "+n.method] = true
		}
	}
	for _, method := range slices.Sorted(maps.Keys(byMethod)) {
		paths, review := coverPaths(byMethod[method])
		if last := len(shapes) - 1; last >= 0 && len(shapes[last].rule.Methods) < 32 &&
			slices.Equal(shapes[last].rule.Paths, paths) && slices.Equal(shapes[last].review, review) {
			shapes[last].rule.Methods = append(shapes[last].rule.Methods, method)
		} else {
			shapes = append(shapes, candidate{&glassboxv1.NetworkRule{Methods: []string{method}, Paths: paths}, review})
		}
	}
	return shapes
}

// joinPorts makes one rule of those that differ only in their port.
func joinPorts(found []candidate) (joined []candidate) {
	first := map[string]*glassboxv1.NetworkRule{}
	for _, c := range found {
		ports := c.rule.Ports
		c.rule.Ports = nil
		key := policytext.Entry(c.rule) + strings.Join(c.review, "\n")
		if first[key] == nil || len(first[key].Ports) == 256 {
			first[key], joined = c.rule, append(joined, c)
		}
		first[key].Ports = append(first[key].Ports, ports...)
	}
	for _, c := range joined {
		if c.rule.Host != "" && slices.Equal(c.rule.Ports, []uint32{80, 443}) {
			c.rule.Ports = nil
		}
	}
	return joined
}
