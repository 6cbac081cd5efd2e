package registry

import (
	"regexp"
	"strings"

	"golang.org/x/mod/module"
)

// Each installer writes its file only when it installs, not when it unpacks to a cache.
var installMarks = []struct {
	manager, hint string
	// form finds the name, and the version where the path has one.
	form *regexp.Regexp
}{
	{Pip, ".dist-info/INSTALLER", regexp.MustCompile(`/([\w.]+)-([^/-]+)\.dist-info/INSTALLER$`)},
	{NPM, "/package.json", regexp.MustCompile(`/node_modules/((?:@[^/]+/)?[^/]+)/package\.json()$`)},
	{APT, "/var/lib/dpkg/info/", regexp.MustCompile(`^/var/lib/dpkg/info/([^/:]+)(?::\w+)?\.list()$`)},
	{Go, "@v", regexp.MustCompile(`^.*?/([^/]+\.[a-z]+(?:/[^/@]+)*)@(v[^/]+)$`)},
	{Cargo, "/.cargo-ok", regexp.MustCompile(`/([\w-]+?)-(\d+\.\d+\.\d[^/]*)/\.cargo-ok$`)},
}

// Installed says which package a new file or folder shows to be installed.
func Installed(path string) (Package, bool) {
	for _, mark := range installMarks {
		if !strings.Contains(path, mark.hint) {
			continue
		}
		if m := mark.form.FindStringSubmatch(path); m != nil {
			found := Package{mark.manager, m[1], m[2]}
			if mark.manager == Go {
				found.Name, _ = module.UnescapePath(m[1])
				found.Version, _ = module.UnescapeVersion(m[2])
			}
			return found, true
		}
	}
	return Package{}, false
}
