package starter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// cargoDefault is the name that cargo's settings give its built-in source.
const cargoDefault = "crates-io"

type cargoConfig struct {
	Source map[string]struct {
		Registry    string
		ReplaceWith string `toml:"replace-with"`
	}
	Registries map[string]struct{ Index string }
}

// askCargo reads cargo's files, since it has no stable command that prints its
// settings. Its built-in index is known only by the copy that a fetch leaves.
func askCargo(context.Context) (answer, error) {
	if _, err := exec.LookPath("cargo"); err != nil {
		return answer{}, fmt.Errorf("cargo %w", errMissing)
	}
	home := folder("CARGO_HOME", ".cargo")
	var config cargoConfig
	if err := errors.Join(readTOML(filepath.Join(home, "config.toml"), &config), readTOML(filepath.Join(home, "config"), &config)); err != nil {
		return answer{}, err
	}
	downloads := cargoDownloads(home)
	unnamed := maps.Clone(downloads)
	var found answer
	for _, index := range config.indexes() {
		index, sparse := strings.CutPrefix(index, "sparse+")
		parsed, err := url.Parse(index)
		if err != nil || !sparse {
			found.notes = append(found.notes, "an index that is not sparse+URL was skipped")
			continue
		}
		host := parsed.Hostname()
		delete(unnamed, host)
		found.sources = append(found.sources, source{index, downloads[host]})
		if downloads[host] == nil {
			found.notes = append(found.notes, "add to files the \"dl\" address in the config.json of "+host)
		}
	}
	if config.Source[cargoDefault].ReplaceWith == "" {
		for _, host := range slices.Sorted(maps.Keys(unnamed)) {
			found.sources = append(found.sources, source{withScheme(host), downloads[host]})
		}
	}
	if len(found.sources)+len(found.notes) == 0 {
		return answer{}, errors.New("cargo shows its registry only after it has fetched a crate")
	}
	return found, nil
}

// indexes lists what replaces the built-in source, and then the other registries.
func (c cargoConfig) indexes() []string {
	name := cargoDefault
	for range c.Source { // which bounds a cycle
		name = cmp.Or(c.Source[name].ReplaceWith, name)
	}
	indexes := []string{cmp.Or(c.Source[name].Registry, c.Registries[name].Index)}
	for _, other := range slices.Sorted(maps.Keys(c.Registries)) {
		if other != name {
			indexes = append(indexes, c.Registries[other].Index)
		}
	}
	for _, variable := range slices.Sorted(slices.Values(os.Environ())) {
		if key, index, _ := strings.Cut(variable, "="); strings.HasPrefix(key, "CARGO_REGISTRIES_") && strings.HasSuffix(key, "_INDEX") {
			indexes = append(indexes, index)
		}
	}
	return slices.DeleteFunc(indexes, func(index string) bool { return index == "" })
}

// cargoDownloads gives the download address of each host whose sparse index
// cargo has a copy of, in a folder named HOST-HASH.
func cargoDownloads(home string) map[string][]string {
	downloads := map[string][]string{}
	root := filepath.Join(home, "registry", "index")
	copies, _ := os.ReadDir(root) // absent before the first fetch
	for _, index := range copies {
		var config struct{ DL string }
		text, _ := os.ReadFile(filepath.Join(root, index.Name(), "config.json"))
		_, notGit := os.Stat(filepath.Join(root, index.Name(), ".git"))
		dash := strings.LastIndex(index.Name(), "-")
		if json.Unmarshal(text, &config) != nil || config.DL == "" || notGit == nil || dash < 1 {
			continue
		}
		if fixed, _, template := strings.Cut(config.DL, "{"); template {
			config.DL = fixed[:strings.LastIndex(fixed, "/")+1]
		}
		downloads[index.Name()[:dash]] = []string{config.DL}
	}
	return downloads
}

// folder is the one that a variable names, or else one in the user's home.
func folder(variable, inHome string) string {
	home, _ := os.UserHomeDir() // without one there are no settings to find
	return cmp.Or(os.Getenv(variable), filepath.Join(cmp.Or(home, "/"), inHome))
}

// readTOML leaves settings as they are if there is no file.
func readTOML(path string, settings any) error {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if toml.Unmarshal([]byte(strings.TrimPrefix(string(text), "\ufeff")), settings) != nil {
		return fmt.Errorf("%s is not TOML as its tool expects it", path)
	}
	return nil
}
