//go:build linux

package disk

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/erofs/go-erofs"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// tree has files by path. A path that ends in a slash is a folder, and contents that begin with "->" a link.
type tree map[string]string

var base = tree{
	"etc/": "", "etc/hosts": "hosts", "etc/motd": "motd", "etc/link": "->hosts",
	"usr/": "", "usr/doc/": "", "usr/doc/a": "a", "usr/doc/b": "b",
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tool(name string) string {
	found, _ := exec.LookPath(name)
	return cmp.Or(found, "/usr/sbin/"+name)
}

// newFile is open to the jail's uid.
func newFile(t *testing.T) *os.File {
	file, err := os.Create(filepath.Join(t.TempDir(), "image"))
	check(t, errors.Join(err, file.Chmod(0o666)))
	t.Cleanup(func() { file.Close() })
	return file
}

func rootOf(t *testing.T, files tree) *os.File {
	image := newFile(t)
	w := erofs.Create(image, erofs.WithTempDir(t.TempDir()))
	for _, key := range slices.Sorted(maps.Keys(files)) {
		name := path.Join("/", key)
		if target, isLink := strings.CutPrefix(files[key], "->"); isLink {
			check(t, w.Symlink(target, name))
		} else if strings.HasSuffix(key, "/") {
			check(t, w.Mkdir(name, 0o755))
		} else {
			file, err := w.Create(name)
			check(t, err)
			_, err = io.WriteString(file, files[key])
			check(t, errors.Join(err, file.Close(), w.Chmod(name, 0o644)))
		}
		check(t, w.Chown(name, os.Getuid(), os.Getgid()))
	}
	check(t, w.Close())
	return image
}

// diskOf makes a disk with that upper layer, in which it then runs commands of debugfs.
func diskOf(t *testing.T, upper tree, commands ...string) *os.File {
	dir := t.TempDir()
	mkdir := func(name string) { check(t, errors.Join(os.Mkdir(name, 0o755), os.Chmod(name, 0o755))) }
	mkdir(filepath.Join(dir, "upper"))
	for _, key := range slices.Sorted(maps.Keys(upper)) {
		name := filepath.Join(dir, "upper", key)
		if target, isLink := strings.CutPrefix(upper[key], "->"); isLink {
			check(t, os.Symlink(target, name))
		} else if strings.HasSuffix(key, "/") {
			mkdir(name)
		} else {
			check(t, errors.Join(os.WriteFile(name, []byte(upper[key]), 0o644), os.Chmod(name, 0o644)))
		}
	}
	image := newFile(t)
	run(t, "", "mkfs.ext4", "-q", "-F", "-b", "4096", "-I", "256", "-E", "lazy_journal_init,nodiscard", "-d", dir, image.Name(), "16M")
	if len(commands) > 0 {
		edit(t, image, commands...)
	}
	return image
}

func edit(t *testing.T, image *os.File, commands ...string) {
	run(t, "cd upper\n"+strings.Join(commands, "\n")+"\n", Program, "-w", "-f", "-", image.Name())
}

func run(t *testing.T, input, program string, arguments ...string) string {
	cmd := exec.CommandContext(t.Context(), tool(program), arguments...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v", cmd, err)
	}
	return strings.TrimSpace(string(output))
}

func readingOf(t *testing.T, session *os.File) Reading {
	return Reading{
		Program: tool(Program), Jail: "test-" + rand.Text(), Root: rootOf(t, base), Template: diskOf(t, nil), Session: session,
		Occasion: "close", Frozen: true,
	}
}

// result is all that one reading emitted.
type result struct {
	*testing.T
	events  []event.Observation
	changes map[string]*glassboxv1.DiskChange
	scan    *glassboxv1.DiskScan
}

func readWithin(t *testing.T, reading Reading, limits bounds) result {
	return resultOf(t, func(emit func(event.Observation) error) *glassboxv1.DiskScan {
		return read(t.Context(), reading, limits, emit)
	})
}

func resultOf(t *testing.T, read func(emit func(event.Observation) error) *glassboxv1.DiskScan) result {
	r := result{T: t, changes: map[string]*glassboxv1.DiskChange{}}
	r.scan = read(func(seen event.Observation) error {
		if r.events = append(r.events, seen); seen.Kind == event.DiskChange {
			r.changes[string(seen.Detail.GetDiskChange().GetPath())] = seen.Detail.GetDiskChange()
		}
		return nil
	})
	if last := r.events[len(r.events)-1]; last.Detail.GetDiskScan() != r.scan {
		t.Fatalf("the last event is %v", last)
	}
	return r
}

func readDisk(t *testing.T, upper tree, commands ...string) result {
	return readWithin(t, readingOf(t, diskOf(t, upper, commands...)), usual)
}

func (r result) count(kind string) (n int) {
	for _, seen := range r.events {
		if seen.Kind == kind {
			n++
		}
	}
	return n
}

// lists checks the changes, each written as "changed /a content mode".
func (r result) lists(want ...string) result {
	r.Helper()
	var got []string
	for _, seen := range r.events {
		if c := seen.Detail.GetDiskChange(); c != nil {
			got = append(got, strings.Join(append([]string{c.GetChange(), string(c.GetPath())}, c.GetDiffers()...), " "))
		}
	}
	if counted := r.scan.GetCreated() + r.scan.GetChanged() + r.scan.GetDeleted(); !slices.Equal(got, want) || counted != uint64(len(got)) {
		r.Errorf("got  %q\nwant %q\nwith %v", got, want, r.scan)
	}
	return r
}

func (r result) whole() result {
	r.Helper()
	if r.scan.GetMessage() != "" || r.count(event.Gap)+r.count(event.Finding) > 0 {
		r.Errorf("not a whole reading: %v", r.scan)
	}
	return r
}

// declares checks that a verifier would see the reading to be incomplete.
func (r result) declares(why string, findings int) result {
	r.Helper()
	if !strings.Contains(r.scan.GetMessage(), why) || r.count(event.Gap) != 1 || r.count(event.Finding) != findings {
		r.Errorf("want %q, a gap and %d findings; got %v, %d and %d", why, findings, r.scan, r.count(event.Gap), r.count(event.Finding))
	}
	return r
}

func (r result) holds(name, content string) result {
	r.Helper()
	c := r.changes[name]
	if fmt.Sprintf("%x", c.GetSha256()) != fmt.Sprintf("%x", sha256.Sum256([]byte(content))) || c.GetSize() != uint64(len(content)) {
		r.Errorf("%q is not %.20q: %v", name, content, c)
	}
	return r
}
