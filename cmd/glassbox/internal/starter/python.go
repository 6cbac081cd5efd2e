package starter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// pipQuestion has pip weigh its own files and variables, as for an install.
const pipQuestion = `
import json
try:
    from pip._internal.commands import create_command
    from pip._internal.models.index import PyPI
except ImportError:
    print("{}")
else:
    options, _ = create_command("install").parse_args([])
    indexes = [options.index_url, *options.extra_index_urls]
    print(json.dumps({"indexes": indexes, "public": PyPI.simple_url, "storage": PyPI.file_storage_domain}))
`

// pipSettings are the indexes in use, and the built-in one with the domain of its files.
type pipSettings struct {
	Indexes         []string
	Public, Storage string
}

func (p pipSettings) isPublic(index string) bool {
	return p.Public != "" && strings.TrimRight(index, "/") == strings.TrimRight(p.Public, "/")
}

func askPython(ctx context.Context) (answer, error) {
	pip, pipErr := askPip(ctx)
	uvDefault, uvOthers, uvErr := uvIndexes()
	if uvDefault == "" && pipErr != nil && uvErr == nil {
		uvDefault, uvErr = uvBuiltIn(ctx)
	}
	// The first becomes the guest's default, so one that was chosen goes before the built-in one.
	indexes := slices.Concat(pip.Indexes, []string{uvDefault})
	if pip.isPublic(indexes[0]) {
		indexes = slices.Insert(indexes, 0, uvDefault)
	}
	var found answer
	for _, index := range append(indexes, uvOthers...) {
		if pip.isPublic(index) {
			found.sources = append(found.sources, source{index, []string{withScheme(pip.Storage)}})
		} else if index != "" {
			found.sources = append(found.sources, source{url: index})
		}
	}
	switch {
	case len(found.sources) == 0:
		return answer{}, cmp.Or(pipErr, errors.New("pip names no index"))
	case uvErr != nil && !errors.Is(uvErr, errMissing):
		found.notes = append(found.notes, "uv's settings were skipped: "+uvErr.Error())
	case pipErr != nil:
		found.notes = append(found.notes, pipErr.Error()+", and uv does not say where downloads are; if elsewhere, add files: [URL]")
	}
	return found, nil
}

func askPip(ctx context.Context) (pip pipSettings, err error) {
	said, err := ask(ctx, "python3", "-c", pipQuestion)
	if errors.Is(err, errMissing) {
		said, err = ask(ctx, "python", "-c", pipQuestion)
	}
	if err == nil && (json.Unmarshal([]byte(said), &pip) != nil || len(pip.Indexes) == 0) {
		return pipSettings{}, fmt.Errorf("pip %w", errMissing)
	}
	return pip, err
}

// uvIndexes reads uv's variables and files, since it has no stable command that prints them.
func uvIndexes() (main string, others []string, err error) {
	main = cmp.Or(os.Getenv("UV_DEFAULT_INDEX"), os.Getenv("UV_INDEX_URL"))
	others = strings.Fields(os.Getenv("UV_INDEX") + " " + os.Getenv("UV_EXTRA_INDEX_URL"))
	paths := []string{os.Getenv("UV_CONFIG_FILE")}
	if paths[0] == "" {
		paths = []string{filepath.Join(folder("XDG_CONFIG_HOME", ".config"), "uv", "uv.toml"), "/etc/uv/uv.toml"}
	}
	for _, path := range paths {
		type pipStyle struct {
			Main   string   `toml:"index-url"`
			Others []string `toml:"extra-index-url"`
		}
		var file struct {
			pipStyle
			Pip   pipStyle
			Index []struct {
				URL     string
				Default bool
			}
		}
		if err := readTOML(path, &file); err != nil {
			return "", nil, err
		}
		for _, index := range file.Index {
			if index.Default {
				main = cmp.Or(main, index.URL)
			} else {
				others = append(others, index.URL)
			}
		}
		main, others = cmp.Or(main, file.Main, file.Pip.Main), slices.Concat(others, file.Others, file.Pip.Others)
	}
	for i, index := range others {
		others[i] = uvName.ReplaceAllString(index, "")
	}
	return uvName.ReplaceAllString(main, ""), others, nil
}

var (
	uvName      = regexp.MustCompile(`^[\w.-]+=`)
	uvByDefault = regexp.MustCompile(`by\s+default:\s+<?(https://[^\s>)]+)`)
)

func uvBuiltIn(ctx context.Context) (string, error) {
	help, err := ask(ctx, "uv", "pip", "install", "--help")
	if match := uvByDefault.FindStringSubmatch(help); match != nil {
		return match[1], nil
	}
	return "", err
}
