//go:build linux

package packages

import (
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/registry"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// maxAwaited bounds the downloads that are remembered until they are installed.
const maxAwaited = 16384

// Installs tells installs from downloads, by the guest's file events.
type Installs struct {
	mu sync.Mutex
	// awaited is by manager and normal name.
	awaited map[registry.Package][]*glassboxv1.PackageAction
	count   int
}

func byName(p registry.Package) registry.Package {
	return registry.Package{Manager: p.Manager, Name: registry.Normalize(p.Manager, p.Name)}
}

func (in *Installs) downloaded(p registry.Package, action *glassboxv1.PackageAction) {
	if !registry.HasVersions(p.Manager) {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.awaited == nil || in.count >= maxAwaited {
		in.awaited, in.count = map[registry.Package][]*glassboxv1.PackageAction{}, 0
	}
	// Fetched again, it is still installed once.
	others := slices.DeleteFunc(in.awaited[byName(p)], func(a *glassboxv1.PackageAction) bool { return a.GetVersion() == p.Version })
	in.awaited[byName(p)] = append(others, proto.CloneOf(action))
	in.count++
}

// Shown returns the install that a guest's event shows, if it shows one.
func (in *Installs) Shown(seen event.Observation) (event.Observation, bool) {
	file := seen.Detail.GetFile().GetFile()
	switch seen.Kind {
	case event.FileRename, event.FileLink:
		if to := seen.Detail.GetFile().GetDestination(); to != nil {
			file = to
		}
	case event.FileCreate, event.FileWrite:
	default:
		return seen, false
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.awaited) == 0 || seen.Outcome == event.Denied {
		return seen, false
	}
	p, marks := registry.Installed(string(file.GetPath()))
	candidates := in.awaited[byName(p)]
	at := slices.IndexFunc(candidates, func(a *glassboxv1.PackageAction) bool {
		order, err := registry.Compare(p.Manager, p.Version, a.GetVersion())
		return p.Version == "" || err == nil && order == 0
	})
	if !marks || at < 0 {
		return seen, false
	}
	action := candidates[at]
	if in.awaited[byName(p)] = slices.Delete(candidates, at, at+1); len(candidates) == 1 {
		delete(in.awaited, byName(p))
	}
	action.Result, action.Evidence = event.PackageInstalled, file.GetPath()
	return event.Observation{Kind: event.PackageInstall, Outcome: seen.Outcome, Detail: &glassboxv1.Detail{
		Process: seen.Detail.GetProcess(), GuestTimeUnixNano: seen.Detail.GetGuestTimeUnixNano(), Body: &glassboxv1.Detail_Package{Package: action},
	}}, true
}
