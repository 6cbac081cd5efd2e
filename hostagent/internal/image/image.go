//go:build linux

// Package image makes the root file systems that sessions boot from, other
// than the base: from the layers of an OCI image, or from a closed session.
//
// An image is a folder that appears by one rename and never changes. What goes
// into it is hostile: its names and links exist only in memory and are never
// given to the host's kernel, and its size is bounded.
package image

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The files of an image's folder.
const (
	RootFile      = "root.erofs"
	ManifestFile  = "manifest.json"
	InventoryFile = "inventory.cdx.json"
)

const formatVersion = 1

// ErrBad is an image that is malformed, or passes a bound.
var ErrBad = errors.New("the image cannot be used")

func bad(format string, arguments ...any) error {
	return fmt.Errorf("%w: %s", ErrBad, fmt.Sprintf(format, arguments...))
}

// Defaults are what a command gets unless it says otherwise.
type Defaults struct {
	// Environment is NAME=VALUE.
	Environment []string `json:"environment,omitempty"`
	// User is a name or a number, with or without ":GROUP".
	User      string `json:"user,omitempty"`
	Directory string `json:"directory,omitempty"`
}

// Over returns d, with what it leaves out taken from below.
func (d Defaults) Over(below Defaults) Defaults {
	set := map[string]bool{}
	for _, variable := range d.Environment {
		set[variableName(variable)] = true
	}
	kept := slices.DeleteFunc(slices.Clone(below.Environment), func(variable string) bool { return set[variableName(variable)] })
	below.Environment = slices.Concat(kept, d.Environment)
	if d.User != "" {
		below.User = d.User
	}
	if d.Directory != "" {
		below.Directory = d.Directory
	}
	return below
}

func variableName(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	return name
}

func (d Defaults) check() error {
	const most, longestUser = 128 << 10, 256
	all := strings.Join(d.Environment, " ") + d.User + d.Directory
	if len(all) > most || len(d.User) > longestUser || strings.ContainsRune(all, 0) || strings.ToValidUTF8(all, "") != all {
		return bad("its environment, user and directory must be text without NUL, of at most %d bytes", most)
	}
	for _, variable := range d.Environment {
		if strings.Index(variable, "=") < 1 {
			return bad("its variable %.80q is not NAME=VALUE", variable)
		}
	}
	if d.Directory != "" && !strings.HasPrefix(d.Directory, "/") {
		return bad("its directory %.80q is not an absolute path", d.Directory)
	}
	return nil
}

// Manifest says what is in an image. Digests are SHA-256, in hex.
type Manifest struct {
	Version   int      `json:"version"`
	Root      string   `json:"root_sha256"`
	RootBytes int64    `json:"root_bytes"`
	Inventory string   `json:"inventory_sha256"`
	Packages  int      `json:"packages"`
	Defaults  Defaults `json:"defaults"`
	// Executables spare the guest's sensor the hashing of programs, by path.
	Executables map[string]string `json:"executables"`

	// Digest is that of the manifest's file, and so of the whole image.
	Digest [sha256.Size]byte `json:"-"`
}

// ReadManifest reads the manifest of the image in dir.
func ReadManifest(dir string) (*Manifest, error) {
	text, err := os.ReadFile(filepath.Join(dir, ManifestFile))
	if err != nil {
		return nil, err
	}
	m := &Manifest{Digest: sha256.Sum256(text)}
	err = json.Unmarshal(text, m)
	if m.Version > formatVersion {
		return nil, fmt.Errorf("the image in %s has format %d, which needs a later release of Glassbox", dir, m.Version)
	}
	if err != nil || m.Version != formatVersion {
		return nil, fmt.Errorf("the manifest of the image in %s is damaged; build the template again", dir)
	}
	return m, nil
}

// ReadInventory returns the CycloneDX document that the manifest in dir commits to.
func ReadInventory(dir string) ([]byte, error) {
	m, err := ReadManifest(dir)
	if err != nil {
		return nil, err
	}
	document, err := os.ReadFile(filepath.Join(dir, InventoryFile))
	if err == nil && fmt.Sprintf("%x", sha256.Sum256(document)) != m.Inventory {
		return nil, fmt.Errorf("the inventory of the image in %s was altered; build the template again", dir)
	}
	return document, err
}
