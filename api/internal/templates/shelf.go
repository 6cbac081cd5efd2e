//go:build linux

// Package templates keeps each tenant's templates in the data folder, and makes
// them from images and recipes. A version appears by one rename, after its
// event is in the tenant's stream, and never changes. Any number of processes
// may share the folder:
//
//	templates/TENANT/                  locked while a version is being made
//	templates/TENANT/.draft-*/         that version
//	templates/TENANT/NAME/last         the highest number given
//	templates/TENANT/NAME/N/           version.v1.json, recipe.v1.json, and the image under its digest
//	templates/.trash/                  what is being removed
package templates

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/hostagent"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	// Base names the built-in template.
	Base = "base"

	versionFile  = "version.v1.json"
	recipeFile   = "recipe.v1.json"
	lastFile     = "last"
	draftPrefix  = ".draft-"
	trashFolder  = ".trash"
	digestPrefix = "sha256:"
)

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)

// Shelf is the templates of a data folder.
type Shelf struct {
	DataDir string
	// Forget, if set, drops what is cached of the image in a folder that is about to go.
	Forget func(dir string) error
}

func (s Shelf) path(parts ...string) string {
	return filepath.Join(append([]string{s.DataDir, "templates"}, parts...)...)
}

func (s Shelf) folder(tenant string, version *glassboxv1.TemplateVersion) string {
	return s.path(tenant, version.GetName(), fmt.Sprint(version.GetVersion()))
}

func label(version *glassboxv1.TemplateVersion) string {
	return fmt.Sprintf("%s:%d", version.GetName(), version.GetVersion())
}

func checkName(name string) error {
	switch {
	case name == Base:
		return problem.Invalid.Errorf("%q is the built-in template, which has no versions; name one of your own", Base)
	case !validName.MatchString(name):
		return problem.Invalid.Errorf("%.80q cannot name a template; use up to 63 of a-z, 0-9, '.', '_' and '-', starting with a letter or digit", name)
	}
	return nil
}

// names lists a folder's entries that can name a tenant, a template or a version.
func names(dir string) (found []string, _ error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.IsDir() && validName.MatchString(entry.Name()) {
			found = append(found, entry.Name())
		}
	}
	return found, err
}

// numbers lists a template's versions, newest first.
func (s Shelf) numbers(tenant, name string) (numbers []uint32, _ error) {
	if !validName.MatchString(tenant) {
		return nil, nil
	}
	folders, err := names(s.path(tenant, name))
	for _, folder := range folders {
		if number, err := strconv.ParseUint(folder, 10, 32); err == nil {
			numbers = append(numbers, uint32(number))
		}
	}
	slices.SortFunc(numbers, func(a, b uint32) int { return cmp.Compare(b, a) })
	return numbers, err
}

// match lists the versions that NAME or NAME:VERSION stands for, newest first. There is at least one.
func (s Shelf) match(tenant, reference string) (name string, _ []uint32, _ error) {
	name, wanted, pinned := strings.Cut(reference, ":")
	if err := checkName(name); err != nil {
		return name, nil, err
	}
	numbers, err := s.numbers(tenant, name)
	if err != nil {
		return name, nil, err
	}
	if len(numbers) == 0 {
		return name, nil, problem.NotFound.Errorf("no template %q; `glassbox template list` shows those beside %q", name, Base)
	}
	if !pinned {
		return name, numbers, nil
	}
	number, err := strconv.ParseUint(wanted, 10, 32)
	if err != nil {
		return name, nil, problem.Invalid.Errorf("%.80q is not a version; write a number, or %s alone for the newest", wanted, name)
	}
	if !slices.Contains(numbers, uint32(number)) {
		return name, nil, problem.NotFound.Errorf("no template %s:%d; its newest version is %d", name, number, numbers[0])
	}
	return name, []uint32{uint32(number)}, nil
}

func readJSON(file string, message proto.Message) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(text, message)
}

func (s Shelf) read(tenant, name string, number uint32) *glassboxv1.TemplateVersion {
	version, damaged := &glassboxv1.TemplateVersion{}, &glassboxv1.TemplateVersion{Name: name, Version: number, Damaged: true}
	if readJSON(filepath.Join(s.folder(tenant, damaged), versionFile), version) != nil || label(version) != label(damaged) || len(digest(version)) == 0 {
		return damaged
	}
	return version
}

func digest(version *glassboxv1.TemplateVersion) []byte {
	sum, err := hex.DecodeString(strings.TrimPrefix(version.GetDigest(), digestPrefix))
	if err != nil {
		return nil
	}
	return sum
}

// list returns a tenant's versions by name, and then newest first.
func (s Shelf) list(tenant string) (all []*glassboxv1.TemplateVersion, _ error) {
	if !validName.MatchString(tenant) {
		return nil, nil
	}
	templates, err := names(s.path(tenant))
	for _, name := range templates {
		numbers, unlisted := s.numbers(tenant, name)
		for _, number := range numbers {
			all = append(all, s.read(tenant, name, number))
		}
		err = errors.Join(err, unlisted)
	}
	return all, err
}

// find returns the version that a session would start from.
func (s Shelf) find(tenant, reference string) (*glassboxv1.TemplateVersion, error) {
	name, numbers, err := s.match(tenant, reference)
	if err != nil {
		return nil, err
	}
	version := s.read(tenant, name, numbers[0])
	if version.GetDamaged() {
		return nil, problem.Internal.Errorf("template %s is damaged; delete that version, and make it again", label(version))
	}
	return version, nil
}

// imageDir has the digest in it, so that no path ever stands for two images.
func (s Shelf) imageDir(tenant string, version *glassboxv1.TemplateVersion) string {
	return filepath.Join(s.folder(tenant, version), hex.EncodeToString(digest(version)))
}

// Image returns what a tenant's session starts from, given NAME, NAME:VERSION, "base" or "".
func (s Shelf) Image(tenant, reference string) (hostagent.Image, error) {
	if reference == "" || reference == Base {
		return hostagent.Image{}, nil
	}
	version, err := s.find(tenant, reference)
	if err != nil {
		return hostagent.Image{}, err
	}
	return hostagent.Image{
		Dir:      s.imageDir(tenant, version),
		Identity: &glassboxv1.Template{Name: version.GetName(), Version: version.GetVersion(), ManifestSha256: digest(version)},
	}, nil
}

// recipe is nil for an imported version.
func (s Shelf) recipe(tenant string, version *glassboxv1.TemplateVersion) (recipe *glassboxv1.Recipe, err error) {
	if version.GetSessionId() != "" {
		recipe = &glassboxv1.Recipe{}
		err = readJSON(filepath.Join(s.folder(tenant, version), recipeFile), recipe)
	}
	return recipe, err
}
