// Package recipe reads and checks a template's recipe, and turns it into the
// commands that carry it out. No name in a recipe is ever read by a shell.
package recipe

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/localfiles"
	"github.com/glassbox/glassbox/internal/settings"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	maxFileBytes = 4 << 20
	maxFiles     = 2000
)

var errTooMuch = errors.New("a recipe holds at most 2,000 files, of 4 MiB together; fetch more with a command, or import an image")

// Read reads a recipe's file, with the files beside it that it names.
func Read(file string) (*glassboxv1.Recipe, error) {
	recipe := &glassboxv1.Recipe{}
	if err := settings.Read(file, recipe); err != nil {
		return nil, err
	}
	if err := check(recipe); err != nil {
		return nil, settings.Locate(file, err)
	}
	all := gathering{room: maxFileBytes}
	for i, entry := range recipe.GetFiles() {
		if err := all.add(filepath.Dir(file), entry); err != nil {
			return nil, settings.Locate(file, settings.At(err, "files", strconv.Itoa(i)))
		}
	}
	recipe.Files = all.files
	return recipe, nil
}

// gathering is a recipe's files with their content.
type gathering struct {
	files []*glassboxv1.RecipeFile
	room  int
}

func (g *gathering) keep(file *glassboxv1.RecipeFile) error {
	g.files, g.room = append(g.files, file), g.room-len(file.GetData())-len(file.GetText())
	if g.room < 0 || len(g.files) > maxFiles {
		return errTooMuch
	}
	return nil
}

func (g *gathering) add(dir string, named *glassboxv1.RecipeFile) error {
	if named.GetFrom() == "" {
		return g.keep(named)
	}
	// Else someone else's recipe could take any of the builder's files into a session with a network.
	folder, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	source, err := filepath.EvalSymlinks(filepath.Join(folder, named.GetFrom()))
	if within, _ := filepath.Rel(folder, source); !filepath.IsLocal(named.GetFrom()) || err == nil && !filepath.IsLocal(within) {
		return fmt.Errorf("%s is outside the recipe's folder; copy it there", named.GetFrom())
	} else if err != nil {
		return err
	}
	return localfiles.Walk(source, named.GetPath(), func(entry localfiles.Entry) error {
		file := &glassboxv1.RecipeFile{Path: entry.Remote}
		switch {
		case !utf8.ValidString(entry.Remote) || !utf8.ValidString(entry.SymlinkTarget):
			return fmt.Errorf("the name %q is not UTF-8; rename it", entry.Remote)
		case entry.IsDir():
			return nil
		case entry.Mode().Type() == fs.ModeSymlink:
			file.Content = &glassboxv1.RecipeFile_Link{Link: entry.SymlinkTarget}
			return g.keep(file)
		case strings.HasSuffix(named.GetPath(), "/") && file.Path == path.Clean(named.GetPath()):
			file.Path = path.Join(file.Path, filepath.Base(named.GetFrom()))
		}
		data, err := io.ReadAll(io.LimitReader(entry.Content, int64(g.room)+1))
		if err != nil {
			return err
		}
		file.Content, file.Executable = &glassboxv1.RecipeFile_Data{Data: data}, named.GetExecutable() || entry.Mode()&0o100 != 0
		return g.keep(file)
	})
}

// Check says why a recipe that has met its schema's rules cannot be carried out.
func Check(recipe *glassboxv1.Recipe) error {
	all := gathering{room: maxFileBytes}
	for _, file := range recipe.GetFiles() {
		if file.GetFrom() != "" {
			return errors.New("files: a server reads no \"from\"; send the content as text or data")
		}
		if err := all.keep(file); err != nil {
			return err
		}
	}
	return check(recipe)
}

var packageName = regexp.MustCompile(`^[A-Za-z0-9@/][[:print:]]{0,511}$`)

func check(recipe *glassboxv1.Recipe) error {
	if proto.Size(recipe) == 0 {
		return errors.New("the recipe is empty; give it packages, files or commands")
	}
	if dir := recipe.GetDirectory(); dir != "" && !absolute(dir) {
		return settings.At(fmt.Errorf("%q is not an absolute path, such as /job", dir), "directory")
	}
	for i, file := range recipe.GetFiles() {
		var err error
		switch {
		case !absolute(file.GetPath()):
			err = fmt.Errorf("the path %q is not absolute, such as /job/setup.sh", file.GetPath())
		case file.GetContent() == nil:
			err = errors.New("say what it holds, with from, text or link")
		case file.GetFrom() == "" && strings.HasSuffix(file.GetPath(), "/"):
			err = fmt.Errorf("the path %q names a folder; add the file's name", file.GetPath())
		}
		if err != nil {
			return settings.At(err, "files", strconv.Itoa(i))
		}
	}
	packages := recipe.GetPackages()
	for manager, names := range map[string][]string{"apt": packages.GetApt(), "pip": packages.GetPip(), "npm": packages.GetNpm()} {
		for i, name := range names {
			if !packageName.MatchString(name) || manager == "apt" && strings.ContainsAny(name, " ,") {
				err := fmt.Errorf("%q is not one package; give each its own entry, and put an installer's options under commands", name)
				return settings.At(err, "packages", manager, strconv.Itoa(i))
			}
		}
	}
	return nil
}

func absolute(name string) bool { return path.IsAbs(name) && !strings.ContainsRune(name, 0) }

// Environment is the recipe's variables as NAME=VALUE, in order.
func Environment(recipe *glassboxv1.Recipe) (variables []string) {
	for _, name := range slices.Sorted(maps.Keys(recipe.GetEnvironment())) {
		variables = append(variables, name+"="+recipe.GetEnvironment()[name])
	}
	return variables
}

// Step is one command of a build, which root runs once the files are in place.
type Step struct {
	Title     string
	Argv      []string
	Directory string
}

// Steps are the commands that carry out a recipe. With upgrade, a recipe that
// uses apt also brings its base's packages up to date.
func Steps(recipe *glassboxv1.Recipe, upgrade bool) (steps []Step) {
	dir := recipe.GetDirectory()
	// An image may have no mkdir, and a file makes its own parents.
	if dir != "" && !slices.ContainsFunc(recipe.GetFiles(), func(file *glassboxv1.RecipeFile) bool {
		return strings.HasPrefix(path.Clean(file.GetPath()), path.Clean(dir)+"/")
	}) {
		steps = append(steps, Step{Title: "mkdir " + dir, Argv: []string{"mkdir", "-p", dir}, Directory: "/"})
	}
	run := func(title, program string, names ...string) {
		steps = append(steps, Step{Title: title, Argv: append(strings.Fields(program), names...), Directory: dir})
	}
	if names := recipe.GetPackages().GetApt(); len(names) > 0 {
		const apt = "env DEBIAN_FRONTEND=noninteractive apt-get -q -y -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confold "
		run("apt-get update", apt+"-o APT::Update::Error-Mode=any update")
		if upgrade {
			run("apt-get upgrade", apt+"upgrade")
		}
		run("apt-get install "+strings.Join(names, " "), apt+"--no-install-recommends install", names...)
		run("apt-get clean", apt+"clean")
	}
	if names := recipe.GetPackages().GetPip(); len(names) > 0 {
		run("pip install "+strings.Join(names, " "), "python3 -m pip install --no-cache-dir --disable-pip-version-check --upgrade", names...)
	}
	if names := recipe.GetPackages().GetNpm(); len(names) > 0 {
		run("npm install "+strings.Join(names, " "), "npm install --global --no-audit --no-fund", names...)
	}
	for _, command := range recipe.GetCommands() {
		first, rest, _ := strings.Cut(strings.TrimSpace(command), "\n")
		if rest != "" {
			first += " ..."
		}
		run(first, "/bin/sh -ec", command)
	}
	return steps
}
