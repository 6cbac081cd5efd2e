package eventfilter

import (
	"fmt"
	"regexp"
	"strings"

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
		whole = rest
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
	name, version := normalName(manager, p.GetName()), normalVersion(manager, p.GetVersion())
	switch {
	case name == normalName(manager, w.whole):
		return true
	case w.version == "" || name != normalName(manager, w.name):
		return false
	case manager == "git" && len(w.version) >= shortestCommit:
		return strings.HasPrefix(version, normalVersion(manager, w.version))
	}
	return version == normalVersion(manager, w.version)
}

var (
	pipSeparators = regexp.MustCompile(`[-_.]+`)
	pipZeros      = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)*?)(?:\.0+)+($|[^.0-9]|\.[a-z])`)
	debianEpoch   = regexp.MustCompile(`^[0-9]+:`)
)

func normalName(manager, name string) string {
	name = strings.ToLower(name)
	switch manager {
	case "pip":
		return pipSeparators.ReplaceAllString(name, "-")
	case "cargo":
		return strings.ReplaceAll(name, "_", "-")
	case "git":
		return strings.TrimSuffix(strings.TrimSuffix(name, "/"), ".git")
	}
	return name
}

func normalVersion(manager, version string) string {
	version = strings.TrimPrefix(strings.ToLower(version), "v")
	switch manager {
	case "pip": // 2.0 is 2.0.0.
		return pipZeros.ReplaceAllString(version, "$1$2")
	case "apt":
		return debianEpoch.ReplaceAllString(version, "")
	case "go":
		return strings.TrimSuffix(version, "+incompatible")
	}
	return version
}
