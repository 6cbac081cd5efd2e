// Package explain says in words what a policy makes of a host, a request or a
// package. It asks the code that the gateway asks, and does no I/O.
package explain

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/glassbox/glassbox/cmd/glassbox/internal/policytext"
	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/internal/netpolicy"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Policy is a policy with the names of its files, which remedies point to.
type Policy struct {
	given      *glassboxv1.Policy
	rules      *netpolicy.Policy
	own, above string
}

// New takes the file of the policy's own level, and that of the levels above it.
func New(policy *glassboxv1.Policy, own, above string) (*Policy, error) {
	rules, err := netpolicy.Compile(policy)
	return &Policy{policy, rules, own, cmp.Or(above, own)}, err
}

// Answer is a verdict, with what its reader needs to act on it.
type Answer struct {
	Allowed bool
	subject string
	facts   [][2]string
}

func (a *Answer) say(label, format string, arguments ...any) {
	a.facts = append(a.facts, [2]string{label, fmt.Sprintf(format, arguments...)})
}

// String is safe to show on a terminal.
func (a *Answer) String() string {
	text := "denied: "
	if a.Allowed {
		text = "allowed: "
	}
	text += escape.Line(a.subject) + "\n"
	for _, fact := range a.facts {
		text += fmt.Sprintf("  %-10s %s\n", fact[0], escape.Line(fact[1]))
	}
	return text
}

// additions are the entries that would allow something, by the list they belong in.
type additions map[string]string

var place = regexp.MustCompile(`^(?:above\[(\d+)\]\.)?([a-z_.]+)(?:\[(\d+)\])?$`)

// rule adds a verdict to an answer, and for a refusal its remedy.
func (p *Policy) rule(a *Answer, label string, verdict netpolicy.Verdict, add additions) {
	a.Allowed = verdict.Allowed
	parts := place.FindStringSubmatch(verdict.Rule)
	if parts == nil {
		a.say(label, "%s", cmp.Or(verdict.Message, "no rule restricts it"))
		return
	}
	level, file := &glassboxv1.PolicyLevel{Network: p.given.GetNetwork(), Packages: p.given.GetPackages()}, p.own
	if above, err := strconv.Atoi(parts[1]); err == nil {
		level, file = p.given.GetAbove()[above], p.above
	}
	list := parts[2]
	if index, err := strconv.Atoi(parts[3]); err == nil {
		a.say(label, "%s: %s", verdict.Rule, entry(level, list, index))
	} else {
		a.say(label, "%s", verdict.Rule)
	}
	if verdict.Allowed {
		return
	}
	a.say("because", "%s", verdict.Message)
	switch list {
	case "packages.registries":
		list = "network.allow"
	case "packages.only_pinned":
		list = "packages.pins"
	}
	if strings.HasSuffix(list, ".deny") {
		a.say("to allow", "remove or narrow that entry in %s, since deny wins over all else", file)
	} else if add[list] != "" {
		a.say("to allow", "add to %s in %s: %s", list, file, add[list])
	}
}

func entry(level *glassboxv1.PolicyLevel, list string, index int) string {
	switch network, packages := level.GetNetwork(), level.GetPackages(); list {
	case "network.allow":
		return policytext.Rule(network.GetAllow()[index])
	case "network.deny":
		return policytext.Rule(network.GetDeny()[index])
	case "packages.registries":
		return policytext.Entry(packages.GetRegistries()[index])
	case "packages.allow":
		return policytext.Entry(packages.GetAllow()[index])
	case "packages.deny":
		return policytext.Entry(packages.GetDeny()[index])
	case "packages.pins":
		pin := packages.GetPins()[index]
		return policytext.Entry(&glassboxv1.Pin{Manager: pin.GetManager(), Name: pin.GetName(), Version: pin.GetVersion()})
	}
	return ""
}
