// Package lockfile turns package managers' lock files into a policy's pins.
//
// It never guesses: a version that is not exact, or a digest that cannot be
// read, is an error with its file and line. Entries that no registry serves,
// such as local folders, yield no pin.
package lockfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/glassbox/glassbox/internal/settings"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	maxFileBytes = 32 << 20
	maxFiles     = 256

	// What the schema allows a policy.
	maxPins    = 20000
	maxDigests = 1024
)

// Expand adds the pins of policy.packages.lock_files, which are relative to
// dir, and clears that list. After an error the policy is unchanged.
func Expand(policy *glassboxv1.Policy, dir string) error {
	packages := policy.GetPackages()
	if len(packages.GetLockFiles()) == 0 {
		return nil
	}
	set := newPinSet(maxPins - len(packages.Pins))
	for _, name := range packages.LockFiles {
		parse := parserFor(name)
		if parse == nil {
			return blame(fmt.Errorf("%q is no known kind of lock file; name a requirements.txt, uv.lock, package-lock.json, Cargo.lock or go.sum", name))
		}
		if err := set.read(dir, name, parse); err != nil {
			return blame(err)
		}
	}
	packages.Pins, packages.LockFiles = append(packages.Pins, set.pins...), nil
	return nil
}

func blame(err error) error { return settings.At(err, "packages", "lock_files") }

// file is a lock file as UTF-8, with "\n" for line ends.
type file struct {
	path, text string
}

func (f file) at(line int, err error) error { return fmt.Errorf("%s:%d: %w", f.path, line, err) }

func (f file) atOffset(offset int, err error) error {
	return f.at(1+strings.Count(f.text[:min(max(offset, 0), len(f.text))], "\n"), err)
}

// atText blames the first line that has value, since decoders keep no positions.
func (f file) atText(value string, err error) error {
	return f.atOffset(strings.Index(f.text, value), err)
}

type parser func(*pinSet, file) error

func parserFor(path string) parser {
	switch name := strings.ToLower(filepath.Base(path)); {
	case name == "uv.lock", strings.HasSuffix(name, ".py.lock"):
		return parseUV
	case name == "package-lock.json", name == "npm-shrinkwrap.json":
		return parseNPM
	case name == "cargo.lock":
		return parseCargo
	case name == "go.sum", name == "go.work.sum":
		return parseGoSum
	case strings.HasSuffix(name, ".txt"):
		return parseRequirements
	}
	return nil
}

type pinKey struct{ manager, name, version string }

// pinSet gathers one pin for each version of a package, in the order found.
type pinSet struct {
	pins  []*glassboxv1.Pin
	byKey map[pinKey]*glassboxv1.Pin
	files map[string]bool
	room  int
}

func newPinSet(room int) *pinSet {
	return &pinSet{byKey: map[pinKey]*glassboxv1.Pin{}, files: map[string]bool{}, room: room}
}

func (s *pinSet) add(manager, name, version string, digests ...string) error {
	switch {
	case name == "" || len(name) > 2048:
		return errors.New("a package's name is missing or too long")
	case version == "" || len(version) > 256:
		return fmt.Errorf("the version of %.80q is missing or too long", name)
	}
	key := pinKey{manager, name, version}
	pin := s.byKey[key]
	if pin == nil {
		if len(s.pins) >= s.room {
			return fmt.Errorf("a policy holds at most %d pins", maxPins)
		}
		pin = &glassboxv1.Pin{Manager: manager, Name: name, Version: version}
		s.pins, s.byKey[key] = append(s.pins, pin), pin
	}
	for _, digest := range digests {
		if !slices.Contains(pin.Digests, digest) {
			pin.Digests = append(pin.Digests, digest)
		}
		if len(pin.Digests) > maxDigests {
			return fmt.Errorf("%.80q has more than %d digests", name, maxDigests)
		}
	}
	return nil
}

// read parses a file, unless it has been read before.
func (s *pinSet) read(dir, path string, parse parser) error {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if s.files[path] {
		return nil
	}
	if s.files[path] = true; len(s.files) > maxFiles {
		return fmt.Errorf("%s: more than %d files include each other", path, maxFiles)
	}
	raw, err := readBounded(path)
	if err != nil {
		return err
	}
	f, err := decode(path, raw)
	if err != nil {
		return err
	}
	return parse(s, f)
}

func readBounded(path string) ([]byte, error) {
	// Opening a pipe would wait for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	raw, err := io.ReadAll(io.LimitReader(source, maxFileBytes+1))
	if len(raw) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxFileBytes>>20)
	}
	return raw, err
}

// decode follows a byte order mark: in PowerShell, `pip freeze >` writes UTF-16.
func decode(path string, raw []byte) (file, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), raw)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return file{}, fmt.Errorf("%s is not text; save it as UTF-8", path)
	}
	return file{path, strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))}, nil
}
