package explain

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/glassbox/glassbox/cmd/glassbox/internal/policytext"
	"github.com/glassbox/glassbox/internal/registry"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Package explains MANAGER:NAME@VERSION.
func (p *Policy) Package(text string) (*Answer, error) {
	wanted, err := parsePackage(text)
	if err != nil {
		return nil, err
	}
	a := &Answer{subject: wanted.String()}
	if p.judgePackage(a, "rule", wanted); !a.Allowed {
		return a, nil
	}
	at := slices.IndexFunc(p.rules.Registries(), func(r *registry.Registry) bool { return serves(r, wanted) })
	switch {
	case at >= 0:
		a.say("registry", "%v", p.rules.Registries()[at].URL)
	case p.given.GetNetwork().GetInternet():
		a.say("registry", "none, but network.internet lets it come from anywhere, unseen")
	default:
		a.Allowed = false
		a.say("because", "no registry serves it; to ask about a host that network.allow names, give the file's URL")
		a.say("to allow", "add to packages.registries in %s: {manager: %s, url: URL}", p.own, wanted.Manager)
	}
	return a, nil
}

func serves(r *registry.Registry, wanted registry.Package) bool {
	if r.Manager != wanted.Manager || registry.HasVersions(wanted.Manager) {
		return r.Manager == wanted.Manager
	}
	for _, place := range r.Places() {
		if strings.HasPrefix(registry.Normalize(r.Manager, wanted.Name)+"/", registry.Normalize(r.Manager, place.String())+"/") {
			return true
		}
	}
	return false
}

func parsePackage(text string) (wanted registry.Package, err error) {
	manager, name, found := strings.Cut(strings.TrimSpace(text), ":")
	if !found || name == "" {
		return wanted, errors.New("write a package as MANAGER:NAME@VERSION, such as pip:six@1.16.0")
	}
	wanted.Name = name
	if wanted.Manager, err = registry.ParseManager(manager); err != nil || !registry.HasVersions(wanted.Manager) {
		return wanted, err
	}
	// An npm scope begins with "@" too.
	at := strings.LastIndex(name, "@")
	if at < 1 || at == len(name)-1 {
		return wanted, fmt.Errorf("rules depend on the version; write %s:NAME@VERSION", wanted.Manager)
	}
	wanted.Name, wanted.Version = name[:at], name[at+1:]
	return wanted, nil
}

func (p *Policy) judgePackage(a *Answer, label string, wanted registry.Package) {
	verdict, pins := p.rules.Package(wanted)
	addition := policytext.Entry(&glassboxv1.PackageRule{Manager: wanted.Manager, Name: wanted.Name, Version: wanted.Version})
	if p.rule(a, label, verdict, additions{"packages.allow": addition, "packages.pins": addition}); !a.Allowed {
		return
	}
	for _, pin := range pins {
		a.say("pinned", "its file must match a digest of %s", pin.Rule)
	}
	if rule, offline := p.rules.Offline(); offline {
		a.say("offline", "%s: only if the cache holds it", rule)
	}
}
