package guestwire

import (
	"path"
	"slices"
	"strings"
)

// Within reports whether a clean, absolute path is one of folders or lies below
// one. No folders at all means no bounds.
func Within(folders []string, name string) bool {
	return len(folders) == 0 || slices.ContainsFunc(folders, func(folder string) bool {
		return strings.HasPrefix(name+"/", strings.TrimSuffix(path.Clean(folder), "/")+"/")
	})
}
