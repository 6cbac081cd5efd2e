package lockfile

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

func parseUV(s *pinSet, f file) error {
	type artifact struct{ Hash string }
	var lock struct {
		Version int
		Package []struct {
			Name, Version string
			Source        struct{ Registry string }
			Sdist         artifact
			Wheels        []artifact
		}
	}
	if err := decodeTOML(f, &lock); err != nil {
		return err
	}
	if lock.Version != 1 {
		return f.atText("version", fmt.Errorf("only version 1 of uv.lock is known, not %d; use `uv export` to write a requirements.txt", lock.Version))
	}
	for _, entry := range lock.Package {
		if entry.Source.Registry == "" {
			continue
		}
		var hashes []string
		for _, built := range append(entry.Wheels, entry.Sdist) {
			if built.Hash != "" {
				hashes = append(hashes, built.Hash)
			}
		}
		if err := s.addTOML(f, "pip", entry.Name, entry.Version, "", hashes); err != nil {
			return err
		}
	}
	return nil
}

func parseCargo(s *pinSet, f file) error {
	var lock struct {
		Package []struct{ Name, Version, Source, Checksum string }
		// Where the first version of the format keeps checksums.
		Metadata map[string]string
	}
	if err := decodeTOML(f, &lock); err != nil {
		return err
	}
	if len(lock.Package) == 0 {
		return f.at(1, errors.New("it lists no package; `cargo generate-lockfile` writes it anew"))
	}
	for _, entry := range lock.Package {
		if !strings.HasPrefix(entry.Source, "registry+") && !strings.HasPrefix(entry.Source, "sparse+") {
			continue
		}
		var hashes []string
		old := lock.Metadata[fmt.Sprintf("checksum %s %s (%s)", entry.Name, entry.Version, entry.Source)]
		if checksum := cmp.Or(entry.Checksum, old); checksum != "" && checksum != "<none>" {
			hashes = []string{checksum}
		}
		if err := s.addTOML(f, "cargo", entry.Name, entry.Version, "sha256:", hashes); err != nil {
			return err
		}
	}
	return nil
}

// addTOML pins one [[package]]. With prefix before it, each hash is ALGORITHM:HEX.
func (s *pinSet) addTOML(f file, manager, name, version, prefix string, hashes []string) error {
	digests := make([]string, len(hashes))
	for i, hash := range hashes {
		var err error
		if digests[i], err = hexDigest(prefix + hash); err != nil {
			return f.atText(strconv.Quote(hash), err)
		}
	}
	if err := s.add(manager, name, version, digests...); err != nil {
		return f.atText("name = "+strconv.Quote(name)+"\n", err)
	}
	return nil
}

func decodeTOML(f file, lock any) error {
	err := toml.Unmarshal([]byte(f.text), lock)
	if fault := (*toml.DecodeError)(nil); errors.As(err, &fault) {
		line, _ := fault.Position()
		return f.at(line, err)
	} else if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return nil
}
