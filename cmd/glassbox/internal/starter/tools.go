package starter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// answer is what one package manager says about its registries.
type answer struct {
	sources []source
	// checksums is Go's checksum database, which is no registry.
	checksums string
	notes     []string
}

type source struct {
	url   string
	files []string
}

func sourcesAt(urls ...string) []source {
	sources := make([]source, len(urls))
	for i, url := range urls {
		sources[i].url = url
	}
	return sources
}

var errMissing = errors.New("is not installed")

// ask runs a tool outside the current folder, whose files may be a stranger's.
// What the tool complains of is not passed on, since it may quote a password.
func ask(ctx context.Context, tool string, arguments ...string) (string, error) {
	if _, err := exec.LookPath(tool); err != nil {
		return "", fmt.Errorf("%s %w", tool, errMissing)
	}
	cmd := exec.CommandContext(ctx, tool, arguments...)
	cmd.Dir, cmd.WaitDelay = string(filepath.Separator), 100*time.Millisecond
	// Else asking could start a download.
	cmd.Env = append(os.Environ(), "GOTOOLCHAIN=local", "npm_config_update_notifier=false")
	said, err := cmd.Output()
	switch {
	case err != nil && ctx.Err() != nil:
		return "", fmt.Errorf("%s did not answer in time", tool)
	case err != nil:
		return "", fmt.Errorf("%s could not say what it uses (%w)", tool, err)
	}
	return strings.TrimSpace(string(said)), nil
}

func askNPM(ctx context.Context) (answer, error) {
	registry, err := ask(ctx, "npm", "config", "get", "registry")
	if failed := (*exec.ExitError)(nil); errors.As(err, &failed) && strings.Contains(string(failed.Stderr), "protected") {
		return answer{}, errors.New("npm does not show a registry URL that holds credentials; add it here without them, and use --secret")
	}
	return answer{sources: sourcesAt(registry)}, err
}

func askGo(ctx context.Context) (answer, error) {
	said, err := ask(ctx, "go", "env", "-json", "GOPROXY", "GOSUMDB")
	if err != nil {
		return answer{}, err
	}
	var env struct{ GOPROXY, GOSUMDB string }
	if json.Unmarshal([]byte(said), &env) != nil {
		return answer{}, errors.New("go did not answer in JSON")
	}
	var found answer
	for proxy := range strings.FieldsFuncSeq(env.GOPROXY, func(r rune) bool { return r == ',' || r == '|' }) {
		if proxy = strings.TrimSpace(proxy); proxy == "direct" || proxy == "off" {
			break
		}
		found.sources = append(found.sources, source{url: withScheme(proxy)})
	}
	if len(found.sources) == 0 {
		return answer{}, errors.New("GOPROXY names no proxy")
	}
	// NAME[+KEY] [URL]
	if fields := strings.Fields(env.GOSUMDB); len(fields) > 1 {
		found.checksums = fields[1]
	} else if len(fields) == 1 && fields[0] != "off" {
		name, _, _ := strings.Cut(fields[0], "+")
		found.checksums = withScheme(name)
	}
	return found, nil
}

func withScheme(address string) string {
	if strings.Contains(address, ":/") {
		return address
	}
	return "https://" + address
}

var (
	anyURL = regexp.MustCompile(`[a-z+]+://\S+`)
	// mmdebstrap has no option that prints its defaults, and a dry run downloads.
	defaultMirror = regexp.MustCompile(`(?m)^\s*my \$(?:sec)?mirror\s*= '([^']+)';`)
)

// askAPT finds the sources that the guest's template is built from. This host's
// own may be another distribution's.
func askAPT(mirror string) (answer, error) {
	var found answer
	if mirror != "" {
		for entry := range strings.SplitSeq(mirror, ";") {
			if text, err := os.ReadFile(entry); err == nil {
				entry = string(text)
			}
			for line := range strings.Lines(entry) {
				line, _, _ = strings.Cut(line, "#")
				found.sources = append(found.sources, sourcesAt(anyURL.FindAllString(line, -1)...)...)
			}
		}
		if len(found.sources) == 0 {
			return answer{}, errors.New("GLASSBOX_DEBIAN_MIRROR holds no URL")
		}
		return found, nil
	}
	path, err := exec.LookPath("mmdebstrap")
	if err != nil {
		return answer{}, fmt.Errorf("mmdebstrap, which chooses the guest's sources, %w", errMissing)
	}
	script, err := os.ReadFile(path)
	if err != nil {
		return answer{}, err
	}
	for _, match := range defaultMirror.FindAllSubmatch(script, -1) {
		found.sources = append(found.sources, source{url: string(match[1])})
	}
	if len(found.sources) == 0 {
		return answer{}, errors.New("mmdebstrap's default mirror is unknown; see /etc/apt/sources.list in a session")
	}
	return found, nil
}
