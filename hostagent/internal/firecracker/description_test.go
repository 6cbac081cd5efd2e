//go:build linux

package firecracker

import (
	"cmp"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/glassbox/glassbox/hostagent/internal/machine"
)

// description is as much of Swagger 2.0 as Firecracker's API description uses.
type description struct {
	Paths map[string]map[string]struct {
		Parameters []struct{ Schema *schema }
	}
	Definitions map[string]*schema
}

type schema struct {
	Ref        string `yaml:"$ref"`
	Type       string
	Enum       []any
	Required   []string
	Properties map[string]*schema
}

func TestEveryRequestFitsFirecrackersOwnDescription(t *testing.T) {
	file := os.Getenv("GLASSBOX_TEST_FIRECRACKER_SPEC")
	if file == "" {
		t.Skip("needs GLASSBOX_TEST_FIRECRACKER_SPEC, the API description that comes with a Firecracker release")
	}
	var d description
	must(0, yaml.Unmarshal(must(os.ReadFile(file)), &d))
	for _, r := range append(boot(machine.Spec{CPUs: 1, RAMBytes: 1 << 30, Volumes: []machine.Drive{{}}}), getVersion, flushMetrics, pause, resume, createSnapshot(ramFD), loadSnapshot, loadSnapshotWithVsock("")) {
		found := false
		for pattern, methods := range d.Paths {
			operation, has := methods[strings.ToLower(r.method)]
			if !has || !must(path.Match(regexp.MustCompile(`\{\w+\}`).ReplaceAllString(pattern, "*"), r.path)) {
				continue
			}
			var body *schema
			for _, parameter := range operation.Parameters {
				body = cmp.Or(body, parameter.Schema)
			}
			if found = (body == nil) == (r.body == nil); found && body != nil {
				d.check(t, r.path, r.body, body)
			}
		}
		if !found {
			t.Errorf("%s %s is not described so", r.method, r.path)
		}
	}
}

func (d description) check(t *testing.T, at string, value any, want *schema) {
	if want == nil {
		t.Errorf("%s is unknown", at)
		return
	}
	want = cmp.Or(d.Definitions[path.Base(want.Ref)], want)
	var kind string
	switch value := value.(type) {
	case string:
		kind = "string"
	case bool:
		kind = "boolean"
	case int, uint64:
		kind = "integer"
	case object:
		kind = "object"
		for _, name := range want.Required {
			if value[name] == nil {
				t.Errorf("%s lacks %s", at, name)
			}
		}
		for name, field := range value {
			d.check(t, at+"."+name, field, want.Properties[name])
		}
	}
	if kind != want.Type || len(want.Enum) > 0 && !slices.Contains(want.Enum, value) {
		t.Errorf("%s is %v, and should be %s %v", at, value, want.Type, want.Enum)
	}
}
