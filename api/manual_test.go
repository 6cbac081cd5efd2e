//go:build linux

package api

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/internal/settings"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func matches(t *testing.T, file, pattern string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		found = append(found, string(match[1]))
	}
	if len(found) == 0 {
		t.Fatalf("%s has no %s", file, pattern)
	}
	return found
}

func TestEveryReasonIsDocumented(t *testing.T) {
	documented := " " + strings.Join(matches(t, "../docs/errors.md", "`([a-z_]+)`"), " ") + " "
	reasons := append(matches(t, "internal/problem/problem.go", `Kind\{"([a-z_]+)"`), matches(t, "../hostagent/reasons.go", `Reason\w+ += "([a-z_]+)"`)...)
	for _, reason := range reasons {
		if !strings.Contains(documented, " "+reason+" ") {
			t.Errorf("docs/errors.md lacks %s", reason)
		}
	}
}

func TestTheManualsExamplesAreAccepted(t *testing.T) {
	example := func(page string) string {
		path := filepath.Join(t.TempDir(), "example.yaml")
		if err := os.WriteFile(path, []byte(matches(t, page, "(?s)```yaml\n(.*?)```")[0]), 0o644); err != nil {
			t.Fatal(err)
		}
		return path
	}
	config, policy := &glassboxv1.Config{}, &glassboxv1.Policy{}
	for _, err := range []error{
		settings.Read(example("../docs/server.md"), config), CheckConfig(config),
		settings.Read(example("../docs/sessions.md"), policy), hostagent.CheckPolicy(policy),
	} {
		if err != nil {
			t.Error(err)
		}
	}
	if got := config.GetCapacity().GetMemoryBytes(); got != 64<<30 {
		t.Errorf("64Gi was read as %d", got)
	}
}
