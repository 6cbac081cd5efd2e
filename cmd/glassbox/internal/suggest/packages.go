package suggest

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/cmd/glassbox/internal/policytext"
	"github.com/glassbox/glassbox/internal/netpolicy"
	"github.com/glassbox/glassbox/internal/registry"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// addRegistries keeps those of the session's own that it used. Their order
// stays, since the first of each manager is that tool's default.
func (d *draft) addRegistries(needs []need) {
	requested := map[string]bool{}
	for _, n := range needs {
		requested[n.target.Name] = requested[n.target.Name] || n.kind == request
	}
	for _, given := range d.registries {
		alone, err := netpolicy.Compile(&glassboxv1.Policy{Packages: &glassboxv1.PackagePolicy{Registries: []*glassboxv1.Registry{given}}})
		if err != nil {
			continue
		}
		used, refusedBy, targets := false, "", map[netpolicy.Target]bool{}
		for _, n := range needs {
			// Where there are requests, they tell the registries of one host apart.
			if n.kind == stream || n.kind != request && requested[n.target.Name] || !n.permittedBy(alone) {
				continue
			}
			used, refusedBy, targets[n.target] = used || n.refusedBy == "", cmp.Or(refusedBy, n.refusedBy), true
		}
		if len(targets) == 0 {
			continue
		}
		entry, review := proto.CloneOf(given), []string(nil)
		if !used {
			review = append(review, "refused by "+refusedBy)
		}
		if cidr := d.missingRange(alone, targets); cidr != "" {
			entry.Cidr, review = cidr, append(review, "its address was refused")
		}
		d.sources.add(entry, policytext.Entry(entry), review)
	}
}

// missingRange is the cidr that a registry needs, unless it has it.
func (d *draft) missingRange(alone *netpolicy.Policy, targets map[netpolicy.Target]bool) string {
	var addresses []netip.Addr
	missing := false
	for target := range targets {
		for _, address := range d.leadsTo(target, true) {
			addresses = append(addresses, address)
			missing = missing || target.Port != 0 && !alone.Address(target, address, d.own).Allowed
		}
	}
	if ranges := policytext.Opening(addresses, d.own); missing && len(ranges) > 0 {
		return ranges[0]
	}
	return ""
}

// notInName is what a rule's name cannot hold as itself.
var notInName = regexp.MustCompile(masked + `|[*<>=,\s\x{FFFD}]+`)

func (d *draft) addPackages() {
	// What was let through goes first, should not all fit.
	for _, wanted := range slices.SortedFunc(maps.Keys(d.packages), func(x, y registry.Package) int {
		return cmp.Or(cmp.Compare(d.packages[x], d.packages[y]),
			cmp.Compare(x.Manager, y.Manager), cmp.Compare(x.Name, y.Name), cmp.Compare(x.Version, y.Version))
	}) {
		var review []string
		if rule := d.packages[wanted]; rule != "" {
			review = append(review, "refused by "+rule)
		}
		rule := &glassboxv1.PackageRule{Manager: wanted.Manager, Name: notInName.ReplaceAllString(wanted.Name, "*"), Version: wanted.Version}
		if notInName.MatchString(wanted.Name) {
			review = append(review, wider)
		}
		if !picks(rule, wanted) {
			rule.Version, review = "", append(review, fmt.Sprintf("any version, since a rule cannot name %.100s", wanted.Version))
		}
		if picks(rule, wanted) {
			d.allowed.add(rule, policytext.Entry(rule), review)
		} else {
			d.impossible[wanted.String()] = true
		}
	}
}

// picks reports whether a rule is valid, and allows a package.
func picks(rule *glassboxv1.PackageRule, wanted registry.Package) bool {
	alone, err := netpolicy.Compile(&glassboxv1.Policy{Packages: &glassboxv1.PackagePolicy{Allow: []*glassboxv1.PackageRule{rule}}})
	if err != nil || len(rule.GetName()) > 2048 || len(rule.GetVersion()) > 256 {
		return false
	}
	verdict, _ := alone.Package(wanted)
	return verdict.Allowed
}

// onlyIndexed denies the packages of managers that fetched none, which an allow
// list does not bind. After a refusal, they may only not have got that far.
func (d *draft) onlyIndexed() (rules []*glassboxv1.PackageRule) {
	if d.rules.reviews+d.sources.reviews+d.allowed.extra > 0 || d.unread > 0 {
		return nil
	}
	settled := map[string]bool{}
	for wanted := range d.packages {
		settled[wanted.Manager] = true
	}
	for _, source := range d.sources.entries {
		// Listing a repository's branches is already ruled on as a clone.
		if manager, _ := registry.ParseManager(source.GetManager()); !settled[manager] && registry.HasVersions(manager) {
			settled[manager], rules = true, append(rules, &glassboxv1.PackageRule{Manager: manager, Name: "*"})
		}
	}
	return rules
}
