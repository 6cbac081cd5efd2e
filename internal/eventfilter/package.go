package eventfilter

import (
	"fmt"
	"strings"

	"github.com/glassbox/glassbox/internal/registry"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// shortestCommit is how many digits may stand for a git commit.
const shortestCommit = 7

// wantedPackage is NAME[@VERSION], in lower case. It names no manager, so it is
// put in the normal form of each event's. In doubt it matches: a search that
// shows one package too many misleads less than one that misses a download.
type wantedPackage struct {
	// whole is for the URL of a clone or a download, which may hold an "@" of its own.
	whole, name, version string
}

func parsePackage(given string) (wantedPackage, error) {
	whole := strings.ToLower(strings.TrimSpace(given))
	if _, rest, isURL := strings.Cut(whole, "://"); isURL {
		whole = strings.TrimSuffix(rest, "/")
	}
	// The form of `policy explain`. To match any manager's does no harm.
	if manager, rest, found := strings.Cut(whole, ":"); found && rest != "" {
		if _, err := registry.ParseManager(manager); err == nil {
			whole = rest
		}
	}
	w := wantedPackage{whole: whole, name: whole}
	name, version, versioned := strings.Cut(whole, "==")
	// The "@" of an npm scope comes first, or has a "/" after it.
	if at := strings.LastIndexByte(whole, '@'); !versioned && at > 0 && !strings.Contains(whole[at:], "/") {
		name, version, versioned = whole[:at], whole[at+1:], true
	}
	if versioned {
		w.name, w.version = strings.TrimSpace(name), strings.TrimSpace(version)
	}
	inexact := strings.ContainsAny(w.name+w.version, "<>*^,") || strings.Contains(w.name+w.version, "=") && !strings.Contains(w.name, "/") ||
		versioned && (w.version == "" || w.version == "latest" || w.version[0] == '~' || strings.HasSuffix(w.version, ".x"))
	if given != "" && (w.name == "" || inexact) {
		return w, fmt.Errorf("package: %q is not NAME or NAME@VERSION; give one exact version, or none to find all", given)
	}
	return w, nil
}

func (w wantedPackage) match(p *glassboxv1.PackageAction) bool {
	if w.whole == "" || p == nil {
		return w.whole == ""
	}
	manager := p.GetManager()
	name := registry.Normalize(manager, p.GetName())
	return name == registry.Normalize(manager, w.whole) || !registry.HasVersions(manager) && strings.HasSuffix(name, "/"+w.whole) ||
		name == registry.Normalize(manager, w.name) && sameVersion(manager, w.version, p.GetVersion())
}

// spellings are the wanted name in each manager's normal form.
func (w wantedPackage) spellings() (names []string) {
	for _, manager := range []string{registry.Pip, registry.NPM, registry.Git, registry.Download} {
		names = append(names, registry.Normalize(manager, w.whole), registry.Normalize(manager, w.name))
	}
	return terms(strings.Clone, names...)
}

func sameVersion(manager, wanted, recorded string) bool {
	wanted, recorded = strings.TrimPrefix(wanted, "v"), strings.TrimPrefix(strings.ToLower(recorded), "v")
	if !registry.HasVersions(manager) {
		return wanted == recorded || len(wanted) >= shortestCommit && strings.HasPrefix(recorded, wanted)
	}
	order, err := registry.Compare(manager, wanted, recorded)
	return err == nil && order == 0
}
