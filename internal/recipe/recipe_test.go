package recipe

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// read reads a recipe that has job/run.sh and big beside it, and secret above it.
func read(t *testing.T, text string) (*glassboxv1.Recipe, error) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "recipes")
	if err := errors.Join(
		os.MkdirAll(filepath.Join(dir, "job"), 0o755),
		os.WriteFile(filepath.Join(dir, "job", "run.sh"), []byte("true"), 0o755),
		os.WriteFile(filepath.Join(dir, "big"), make([]byte, maxFileBytes+1), 0o644),
		os.WriteFile(filepath.Join(dir, "..", "secret"), nil, 0o644),
		os.WriteFile(filepath.Join(dir, "r.yaml"), []byte(text), 0o644),
	); err != nil {
		t.Fatal(err)
	}
	return Read(filepath.Join(dir, "r.yaml"))
}

func TestFilesAreReadFromBesideTheRecipe(t *testing.T) {
	got, err := read(t, "\uFEFFfiles:\r\n- {path: /job, from: job}\r\n- {path: /usr/bin/, from: ./job/run.sh}\r\n- {path: /a, text: hello}\r\n")
	if err != nil {
		t.Fatal(err)
	}
	var files []string
	for _, file := range got.GetFiles() {
		files = append(files, file.GetPath()+"="+string(file.GetData())+file.GetText())
	}
	if want := []string{"/job/run.sh=true", "/usr/bin/run.sh=true", "/a=hello"}; !slices.Equal(files, want) || Check(got) != nil {
		t.Errorf("got %q, want %q; Check: %v", files, want, Check(got))
	}
}

func TestABadRecipeIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "empty",
		"user: a\ncomands: [x]":                  "r.yaml:2",
		"user: a\ndirectory: job":                "r.yaml:2",
		"packages:\n  pip: [a,\n    --pre]":      "r.yaml:3",
		"packages: {apt: [jq curl]}":             "its own entry",
		"files: [{path: a, text: b}]":            "not absolute",
		"files: [{path: /a}]":                    "what it holds",
		"files: [{path: /a, text: b, link: c}]":  "r.yaml:1",
		"files: [{path: /a, from: nothing}]":     "nothing",
		"files: [{path: /a, from: ../secret}]":   "outside",
		"files: [{path: /a, from: /etc/passwd}]": "outside",
		"files: [{path: /a, from: big}]":         "4 MiB",
	} {
		if _, err := read(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAServerReadsNoFileOfItsOwn(t *testing.T) {
	file := &glassboxv1.RecipeFile{Path: "/a", Content: &glassboxv1.RecipeFile_From{From: "control.db"}}
	if Check(&glassboxv1.Recipe{Files: []*glassboxv1.RecipeFile{file}}) == nil {
		t.Error("from was accepted")
	}
}

func TestNamesStayArgumentsAndOnlyARefreshUpgrades(t *testing.T) {
	const name = "a>=1; python_version>'3'"
	r := &glassboxv1.Recipe{Packages: &glassboxv1.RecipePackages{Apt: []string{"jq"}, Pip: []string{name}}}
	for _, upgrade := range []bool{false, true} {
		steps := Steps(r, upgrade)
		if last := steps[len(steps)-1].Argv; last[0] != "python3" || last[len(last)-1] != name {
			t.Errorf("pip is run as %q", last)
		}
		if got := slices.ContainsFunc(steps, func(s Step) bool { return slices.Contains(s.Argv, "upgrade") }); got != upgrade {
			t.Errorf("with upgrade %v: %q", upgrade, steps)
		}
	}
}

func TestTheExamplesAreAccepted(t *testing.T) {
	for _, name := range []string{"python-data.yaml", "node.yaml"} {
		if _, err := Read(filepath.Join("..", "..", "examples", "templates", name)); err != nil {
			t.Error(err)
		}
	}
}
