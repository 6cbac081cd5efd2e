package lockfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// npmEntry is what all versions of the format say about a package.
type npmEntry struct {
	Name, Version, Integrity string
	// A URL, or false.
	Resolved                any
	Link, InBundle, Bundled bool
}

// npmTree is how version 1 lists packages.
type npmTree map[string]struct {
	npmEntry
	Dependencies npmTree
}

func parseNPM(s *pinSet, f file) error {
	var lock struct {
		LockfileVersion int
		Packages        map[string]npmEntry
		Dependencies    npmTree
	}
	var syntax *json.SyntaxError
	var mismatch *json.UnmarshalTypeError
	switch err := json.Unmarshal([]byte(f.text), &lock); {
	case errors.As(err, &syntax):
		return f.atOffset(int(syntax.Offset)-1, fmt.Errorf("this is not JSON: %w", err))
	case errors.As(err, &mismatch):
		return f.atOffset(int(mismatch.Offset)-1, fmt.Errorf("npm writes no %s here; `npm install` writes the file anew", mismatch.Value))
	case err != nil:
		return fmt.Errorf("%s: %w", f.path, err)
	case lock.LockfileVersion < 1 || lock.LockfileVersion > 3:
		return f.atText("lockfileVersion", fmt.Errorf("lockfileVersion must be 1, 2 or 3, not %d", lock.LockfileVersion))
	case lock.Packages == nil:
		return s.addNPMTree(f, lock.Dependencies)
	}
	for _, path := range slices.Sorted(maps.Keys(lock.Packages)) {
		// All other paths are the project and its workspaces.
		if at := strings.LastIndex("/"+path, "/node_modules/"); at >= 0 {
			if err := s.addNPM(f, path, path[at+len("node_modules/"):], lock.Packages[path]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *pinSet) addNPMTree(f file, tree npmTree) error {
	for _, folder := range slices.Sorted(maps.Keys(tree)) {
		entry := tree[folder].npmEntry
		if alias, found := strings.CutPrefix(entry.Version, "npm:"); found {
			if at := strings.LastIndex(alias, "@"); at > 0 {
				entry.Name, entry.Version = alias[:at], alias[at+1:]
			}
		}
		if err := s.addNPM(f, folder, folder, entry); err != nil {
			return err
		}
		if err := s.addNPMTree(f, tree[folder].Dependencies); err != nil {
			return err
		}
	}
	return nil
}

// addNPM pins the package under key. Its folder bears its name, unless that is an alias.
func (s *pinSet) addNPM(f file, key, folder string, entry npmEntry) error {
	resolved, _ := entry.Resolved.(string)
	elsewhere := strings.HasPrefix(resolved, "git") || strings.HasPrefix(resolved, "file:") || strings.Contains(entry.Version, ":")
	if entry.Link || entry.InBundle || entry.Bundled || elsewhere {
		return nil
	}
	digests, err := integrityDigests(entry.Integrity)
	if err != nil {
		return f.atText(strconv.Quote(entry.Integrity), err)
	}
	if err := s.add("npm", cmp.Or(entry.Name, folder), entry.Version, digests...); err != nil {
		return f.atText(strconv.Quote(key), err)
	}
	return nil
}
