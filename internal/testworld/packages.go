package testworld

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"
)

// Package is one version of a package. Installed, it can say "NAME VERSION":
//
//	pip    python3 -c 'import NAME; print(NAME.ID)', with "_" for "-"
//	npm    node -p 'require("NAME")'
//	apt    the command NAME
//	go     the constant ID of the module's package
//	cargo  the constant ID
//
// A download is a file called NAME below /releases, and has no version.
type Package struct {
	Manager, Name, Version string
	// Requires names packages of the same manager. Go asks for their v1.0.0.
	Requires []string
	// Padding is about how many bytes to add to the file.
	Padding int64
	// Source is more code for a pip package's module.
	Source string

	// URL and Content are set by Publish.
	URL     string
	Content []byte
}

// SHA256 is the file's digest, in hex.
func (p *Package) SHA256() string { return sha256Hex(p.Content) }

func (p *Package) id() string { return p.Name + " " + p.Version }

func sha256Hex(content []byte) string {
	digest := sha256.Sum256(content)
	return hex.EncodeToString(digest[:])
}

// Stock lists what every world holds: for each manager, a greeter that needs punctuation.
func Stock() []Package {
	return []Package{
		{Manager: "pip", Name: "punctuation", Version: "1.0.0"},
		{Manager: "pip", Name: "greeter", Version: "1.0.0", Requires: []string{"punctuation"}},
		{Manager: "pip", Name: "greeter", Version: "1.1.0", Requires: []string{"punctuation"}},
		{Manager: "npm", Name: "punctuation", Version: "1.0.0"},
		{Manager: "npm", Name: "@world/greeter", Version: "1.0.0", Requires: []string{"punctuation"}},
		{Manager: "apt", Name: "punctuation", Version: "1.0-1"},
		{Manager: "apt", Name: "greeter", Version: "1.0-1", Requires: []string{"punctuation"}},
		{Manager: "go", Name: "code.example/punctuation", Version: "v1.0.0"},
		{Manager: "go", Name: "code.example/World/greeter", Version: "v1.0.0", Requires: []string{"code.example/punctuation"}},
		{Manager: "cargo", Name: "punctuation", Version: "1.0.0"},
		{Manager: "cargo", Name: "greeter", Version: "1.0.0", Requires: []string{"punctuation"}},
		{Manager: "download", Name: "model.bin", Padding: 100_000},
	}
}

// Publish builds a package's file and adds it to its index. Publish versions in rising order.
func (w *World) Publish(p Package) (*Package, error) {
	build, known := map[string]func(*Package) error{
		"pip": w.buildWheel, "npm": w.buildTarball, "apt": w.buildDeb, "go": w.buildModule, "cargo": w.buildCrate, "download": w.buildDownload,
	}[p.Manager]
	if !known {
		return nil, fmt.Errorf("there is no registry for %q", p.Manager)
	}
	if err := build(&p); err != nil {
		return nil, fmt.Errorf("building %s: %w", p.id(), err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.packages = append(w.packages, &p)
	return &p, nil
}

// Package returns nil for one that was not published.
func (w *World) Package(manager, name, version string) *Package {
	for _, p := range w.published(manager) {
		if p.Name == name && p.Version == version {
			return p
		}
	}
	return nil
}

func (w *World) published(manager string) []*Package {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.packages), func(p *Package) bool { return p.Manager != manager })
}

func (w *World) versions(manager, name string) []*Package {
	return slices.DeleteFunc(w.published(manager), func(p *Package) bool { return p.Name != name })
}

// Tamper changes one byte of a file as it is served, until restore is called.
// Its size, its index and p.Content stay as they were.
func (w *World) Tamper(p *Package) (restore func()) {
	set := func(tampered bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.tampered[p] = tampered
	}
	set(true)
	return func() { set(false) }
}

// serveFile answers with the manager's package whose URL has the request's path.
func (w *World) serveFile(manager string) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		for _, p := range w.published(manager) {
			if at, err := url.Parse(p.URL); err == nil && at.Path == r.URL.Path {
				serveContent(out, r, bytes.NewReader(w.served(p)))
				return
			}
		}
		http.NotFound(out, r)
	}
}

func (w *World) served(p *Package) []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.tampered[p] {
		return p.Content
	}
	content := slices.Clone(p.Content)
	content[len(content)/2] ^= 1
	return content
}

func serveContent(out http.ResponseWriter, r *http.Request, content io.ReadSeeker) {
	out.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(out, r, "", time.Time{}, content)
}

// origin is how the client reached a host, so that links also hold behind the proxy.
func origin(r *http.Request, host string) string {
	reached := url.URL{Scheme: "http", Host: host}
	if r.TLS != nil {
		reached.Scheme = "https"
	}
	if port := (&url.URL{Host: r.Host}).Port(); port != "" {
		reached.Host += ":" + port
	}
	return reached.String()
}

// link is the package's URL, by the scheme and port of a request.
func link(r *http.Request, p *Package) string {
	at, _ := url.Parse(p.URL)
	return origin(r, at.Hostname()) + at.EscapedPath()
}
