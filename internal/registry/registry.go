// Package registry knows how package managers talk to their registries: what a
// URL asks for, which digest an index gives it, how versions are ordered, and
// which file shows an install. It does no I/O, and all its input is hostile.
package registry

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// The managers. These names are stored for good.
const (
	Pip      = "pip"
	NPM      = "npm"
	APT      = "apt"
	Go       = "go"
	Cargo    = "cargo"
	Git      = "git"
	Download = "download"
)

var managers = []string{Pip, NPM, APT, Go, Cargo, Git, Download}

// ParseManager reads a manager's name as people write it.
func ParseManager(text string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	if name == "uv" {
		return Pip, nil
	}
	if !slices.Contains(managers, name) {
		return "", fmt.Errorf("no manager %q; choose one of %s", text, strings.Join(managers, ", "))
	}
	return name, nil
}

// Registry is a place that one manager's packages come from.
type Registry struct {
	Manager string
	URL     *url.URL
	// Files are further places that it keeps files in, or redirects to.
	Files []*url.URL
}

// Places is URL, then Files.
func (r *Registry) Places() []*url.URL { return append([]*url.URL{r.URL}, r.Files...) }

// Holds reports whether u lies below one of the registry's places.
func (r *Registry) Holds(u *url.URL) bool {
	return slices.ContainsFunc(r.Places(), func(place *url.URL) bool {
		_, found := below(place, u)
		return found
	})
}

// ParseURL reads a registry's address.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimPrefix(strings.TrimSpace(text), "sparse+"))
	switch {
	case err == nil && u.User != nil:
		return nil, errors.New("a registry's URL is sealed in the record, so it cannot hold credentials; bind a secret to its host")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("write a URL such as https://registry.example/simple, with no query")
	}
	return &url.URL{Scheme: u.Scheme, Host: authority(u), Path: strings.TrimRight(u.Path, "/")}, nil
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// Port is the port that u is reached on.
func Port(u *url.URL) string { return cmp.Or(u.Port(), defaultPorts[u.Scheme]) }

func authority(u *url.URL) string {
	return strings.TrimSuffix(strings.ToLower(u.Host), ":"+defaultPorts[u.Scheme])
}

// Origin is u's scheme, host and port, in one spelling.
func Origin(u *url.URL) string { return u.Scheme + "://" + authority(u) }

// below returns the rest of u's path, without its first slash.
func below(base, u *url.URL) (string, bool) {
	rest, found := strings.CutPrefix(u.Path, base.Path)
	if !found || Origin(base) != Origin(u) || rest != "" && rest[0] != '/' {
		return "", false
	}
	return strings.TrimLeft(rest, "/"), true
}

// Package names one version of a package.
type Package struct{ Manager, Name, Version string }

func (p Package) String() string {
	if p.Version == "" {
		return p.Manager + " package " + p.Name
	}
	return p.Manager + " package " + p.Name + "@" + p.Version
}

var pipSeparators = regexp.MustCompile(`[-_.]+`)

// Normalize gives all spellings that may reach one package the same name.
func Normalize(manager, name string) string {
	name = strings.ToLower(strings.TrimSpace(name))
	switch manager {
	case Pip, Cargo:
		return pipSeparators.ReplaceAllString(name, "-")
	case Git:
		return strings.TrimSuffix(withoutScheme(name), ".git")
	case Download:
		return withoutScheme(name)
	}
	return name
}

func withoutScheme(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "https://"), "http://")
}
