package export

import (
	"fmt"
	"slices"
	"strings"

	"github.com/glassbox/glassbox/export/internal/timeline"
)

// Kinds picks events by their kind. The zero value picks all.
type Kinds struct {
	names []string
}

// ParseKinds takes whole kinds ("file.read") and their first or last parts
// ("file", "exec"), but not the last part of the VMM's. It refuses a name that
// fits no kind, since a misspelt filter must not look like a record in which
// nothing happened.
func ParseKinds(names []string) (Kinds, error) {
	var kinds Kinds
	known := timeline.Kinds()
	for _, name := range names {
		name = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(name)), ".*")
		if !slices.ContainsFunc(known, Kinds{[]string{name}}.Match) {
			return Kinds{}, fmt.Errorf("unknown kind %q; give one of these, or its part before or after the dot: %s", name, strings.Join(known, ", "))
		}
		kinds.names = append(kinds.names, name)
	}
	return kinds, nil
}

// Names are those that ParseKinds was given, in lower case.
func (k Kinds) Names() []string { return slices.Clone(k.names) }

// Match says whether events of this kind are picked.
func (k Kinds) Match(kind string) bool {
	group, action, dotted := strings.Cut(kind, ".")
	// Whoever asks for "exec" or "signal" means the workload's, not the VMM's.
	if group == "vmm" {
		action = kind
	}
	return len(k.names) == 0 || slices.ContainsFunc(k.names, func(name string) bool {
		return name == kind || dotted && (name == group || name == action)
	})
}
