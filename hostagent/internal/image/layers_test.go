//go:build linux

package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/erofs/go-erofs"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/glassbox/glassbox/internal/guestwire"
)

func TestLayersAreAppliedInOrderWithTheirWhiteouts(t *testing.T) {
	t.Parallel()
	imported(t,
		[]Entry{
			file("./kept", "1"), file("replaced", "1"), file("gone/deep/a", "1"), file("opaque/old", "1"), file("opaque/sub/old", "1"),
			file("merged/a", "1"), file("toFolder", "1"), file("toFile/a", "1"), folder("usr/lib/"), Link("lib", "usr/lib"), file("device", "1"),
			file("first", "1"), hard("other/second", "first"),
		},
		[]Entry{
			file("/replaced", "2"), file(".wh.gone", ""), file(".wh.never", ""), file("nowhere/.wh.x", ""), file(".wh...", ""), file(".wh.", ""),
			file("opaque/sub/new", "2"), file("opaque/.wh..wh..opq", ""), file("opaque/new", "2"),
			folder("merged"), file("merged/b", "2"), folder("toFolder"), file("toFile", "2"), file("lib/through", "2"),
			special(tar.TypeBlock, "device", ""), special(tar.TypeChar, "zero", ""), special(tar.TypeFifo, "pipe", ""), file("first", "2"),
		},
	).holds(map[string]string{
		"kept": "1", "replaced": "2", "gone": absent, ".wh.gone": absent, "nowhere": absent,
		"opaque/old": absent, "opaque/sub/old": absent, "opaque/sub/new": "2", "opaque/new": "2",
		"merged/a": "1", "merged/b": "2", "toFolder": aFolder, "toFile": "2", "lib": "->usr/lib", "usr/lib/through": "2",
		"device": absent, "zero": absent, "pipe": absent, "first": "2", "other/second": "1",
	})
}

func program(name string) Entry { return Entry{tar.Header{Name: name, Mode: 0o755}, "\x7fELF"} }

func TestIdsAreShiftedAndOverlayAttributesDropped(t *testing.T) {
	t.Parallel()
	su := program("su")
	su.Mode, su.Uid, su.Gid, su.PAXRecords = 0o4755, 3, 70000, map[string]string{"SCHILY.xattr.trusted.overlay.redirect": "/etc"}
	info, err := fs.Lstat(imported(t, []Entry{su}).root, "su")
	Check(t, err)
	if s := info.Sys().(*erofs.Stat); s.UID != guestwire.IDBase+3 || s.GID != guestwire.IDBase+70000 || s.Mode != fs.ModeSetuid|0o755 || len(s.Xattrs) > 0 {
		t.Errorf("%+v", s)
	}
}

func TestAProgramOfManyNamesIsStoredOnceAndNoNameForgesADigest(t *testing.T) {
	t.Parallel()
	m := imported(t, []Entry{program("bin/box"), hard("bin/sh", "bin/box"), program("x\n" + strings.Repeat("0", 64) + "  /bin/box"), program("\xff")})
	m.holds(map[string]string{"bin/sh": "->box"})
	if len(m.Executables) != 1 || m.Executables["/bin/box"] == "" {
		t.Error(m.Executables)
	}
}

func TestLinksLeadOnlyWithinTheImage(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	precious := filepath.Join(outside, "precious")
	Check(t, os.WriteFile(precious, []byte("host"), 0o600))
	m := imported(t, []Entry{
		Link("absolute", outside), file("absolute/a", "guest"), Link("up", strings.Repeat("../", 30)+outside), file("up/b", "guest"),
		Link("last", precious), file("last", "guest"), file("absolute/.wh.precious", ""), file("up/.wh..wh..opq", ""),
		Link("etc/ssl/certs/ca-certificates.crt", precious), Link("etc/resolv.conf", precious), Link("etc/os-release", precious),
	})
	m.holds(map[string]string{outside[1:] + "/a": "guest", outside[1:] + "/b": "guest", "last": "guest", "etc/glassbox/bundle.pem": ""})
	left, _ := os.ReadDir(outside)
	if content, _ := os.ReadFile(precious); len(left) != 1 || string(content) != "host" {
		t.Errorf("the host has %v, and %q", left, content)
	}
}

func TestWhatTheGuestMountsOnIsNeverALink(t *testing.T) {
	t.Parallel()
	imported(t, []Entry{
		Link("dev", "/"), file("proc", "x"), file("sys/x", "x"), Link("etc/glassbox", "/disk"), file("etc/hosts", "builder"),
		file("etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "roots"), Link("etc/pki/tls/certs/ca-bundle.crt", "../../ca-trust/extracted/pem/tls-ca-bundle.pem"),
	}).holds(map[string]string{
		"dev": aFolder, "proc": aFolder, "sys/x": absent, "tmp": aFolder, "etc/glassbox": aFolder, "etc/glassbox/bundle.pem": "roots\n",
		"etc/ssl/certs/ca-certificates.crt": "->/etc/glassbox/bundle.pem", "etc/pki/tls/certs/ca-bundle.crt": "->/etc/glassbox/bundle.pem",
		"etc/resolv.conf": "nameserver 198.18.0.1\n", "etc/hosts": "127.0.0.1 localhost glassbox\n::1 localhost\n",
	})
}

var small = bounds{bytes: 1 << 20, entries: 3000, layers: 3, nameBytes: 8 << 20, unbacked: 100 << 10, steps: 100_000}

// sparseArchive needs tar itself, for Go writes no holes.
func sparseArchive(t *testing.T, format string) []byte {
	holes := filepath.Join(t.TempDir(), "holes")
	Check(t, errors.Join(os.WriteFile(holes, nil, 0o600), os.Truncate(holes, 512<<10)))
	packed, err := exec.CommandContext(t.Context(), "tar", "-cSf-", "--format="+format, "--owner=0", "--group=0", holes).Output()
	Check(t, err)
	return packed
}

func TestAHostileImageIsRefusedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	layer := func(entries ...Entry) v1.Image { return OCI(t, v1.Config{}, entries) }
	owned := func(id int) Entry { return Entry{Header: tar.Header{Name: "a", Gid: id, Format: tar.FormatGNU}} }
	many := func(count int, each func(name string) Entry) (entries []Entry) {
		for i := range count {
			entries = append(entries, each(fmt.Sprint(i)))
		}
		return entries
	}
	half := strings.Repeat("x", 600<<10)
	deep := strings.Repeat("d/", 1500)
	arm, err := mutate.ConfigFile(layer(), &v1.ConfigFile{OS: "linux", Architecture: "arm64"})
	Check(t, err)
	for name, c := range map[string]struct {
		from v1.Image
		why  string
	}{
		"dot-dot":                 {layer(file("a/../../escaped", "x")), "leads out"},
		"a hard link with dots":   {layer(hard("a", "../../etc/passwd")), "leads out"},
		"a hard link to the host": {layer(hard("a", "/etc/passwd")), "no file of the image"},
		"a hard link to a folder": {layer(folder("d"), hard("d/a", "d")), "no file of the image"},
		"a loop":                  {layer(Link("a", "b"), Link("b", "a"), file("a/x", "")), "loop of links"},
		"a file as a folder":      {layer(file("a", ""), file("a/x", "")), "must be a folder"},
		"an empty link":           {layer(Link("a", "")), "no link can have"},
		"a linked /etc":           {layer(Link("etc", "/proc/1/root")), "/etc is not a folder"},
		"a huge id":               {layer(owned(1<<32 - guestwire.IDBase)), "ids must be below"},
		"a negative id":           {layer(owned(-guestwire.IDBase)), "ids must be below"},
		"a long name":             {layer(file(strings.Repeat("n", 256), "")), "too long"},
		"a long path":             {layer(file(deep+deep+"f", "")), "too long"},
		"a path grown by a link":  {layer(Link("l", deep), file("l/"+deep+"f", "")), "too long"},
		"bytes":                   {layer(file("a", half), file("a", half)), "more than 1 MiB"},
		"bytes after the end":     {ofArchives(t, v1.Config{}, make([]byte, 2<<20)), "more than 1 MiB"},
		"bytes by hard links":     {layer(file("a", half), hard("b", "a")), "more than 1 MiB"},
		"many hard links": {
			layer(append([]Entry{file("a", half[:10<<10])}, many(20, func(n string) Entry { return hard(n, "a") })...)...), "hard links would add",
		},
		"a sparse file":        {ofArchives(t, v1.Config{}, sparseArchive(t, "gnu")), "sparse files"},
		"a sparse file in PAX": {ofArchives(t, v1.Config{}, sparseArchive(t, "posix")), "sparse files"},
		"implied folders":      {layer(many(3, func(n string) Entry { return file(n+"/"+deep+"f", "") })...), "more than 3000 files"},
		"slow links": {
			layer(append([]Entry{Link("l", strings.Repeat("./", 2000))}, many(200, func(n string) Entry { return file("l/"+n, "") })...)...), "too long to follow",
		},
		"layers":          {OCI(t, v1.Config{}, nil, nil, nil, nil), "more than 3 layers"},
		"no archive":      {ofArchives(t, v1.Config{}, []byte(half)), "not a sound tar"},
		"cut short":       {ofArchives(t, v1.Config{}, archive(t, file("a", half))[:4096]), "cut short"},
		"another machine": {arm, "linux/arm64"},
		"a bad variable":  {OCI(t, v1.Config{Env: []string{"=x"}}), "NAME=VALUE"},
		"a NUL":           {OCI(t, v1.Config{User: "a\x00"}), "without NUL"},
	} {
		t.Run(name, func(t *testing.T) {
			parent := t.TempDir()
			_, err := importWithin(t.Context(), filepath.Join(parent, "image"), c.from, small, nil)
			if left, _ := os.ReadDir(parent); !errors.Is(err, ErrBad) || !strings.Contains(err.Error(), c.why) || len(left) > 0 {
				t.Errorf("want %q; got %v, and %v left", c.why, err, left)
			}
		})
	}
}

func TestTheSameLayersGiveTheSameImageAndNoneIsOverwritten(t *testing.T) {
	t.Parallel()
	layer := []Entry{file("a/b", "1"), program("c"), Link("d", "c")}
	first := imported(t, layer)
	if second := imported(t, layer); first.Digest != second.Digest {
		t.Errorf("%+v\n%+v", first.Manifest, second.Manifest)
	}
	if _, err := Import(t.Context(), first.dir, OCI(t, v1.Config{}), nil); !errors.Is(err, fs.ErrExist) {
		t.Error(err)
	}
}

func TestProgressRisesToItsTotalAndAnImportCanBeStopped(t *testing.T) {
	t.Parallel()
	from := OCI(t, v1.Config{}, []Entry{file("a", strings.Repeat("x", 3<<20))}, []Entry{file("b", "")})
	var steps []int64
	var total int64
	_, err := Import(t.Context(), filepath.Join(t.TempDir(), "image"), from, func(done, of int64) { steps, total = append(steps, done), of })
	if err != nil || len(steps) < 4 || !slices.IsSorted(steps) || steps[len(steps)-1] != total {
		t.Error(steps, total, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := Import(ctx, filepath.Join(t.TempDir(), "image"), from, func(_, _ int64) { cancel() }); !errors.Is(err, context.Canceled) || errors.Is(err, ErrBad) {
		t.Error(err)
	}
}

func FuzzALayerGivesASoundTreeOrIsRefused(f *testing.F) {
	f.Add("a/b", "../c", "a/b/d", byte(tar.TypeSymlink))
	f.Add("etc/ssl", "/", "certs/.wh..wh..opq", byte(tar.TypeSymlink))
	f.Add("a", "seed", "a/b", byte(tar.TypeLink))
	f.Fuzz(func(t *testing.T, name, target, second string, kind byte) {
		tree, err := newTree(t.TempDir(), small)
		Check(t, err)
		defer tree.spool.Close()
		for _, entry := range []Entry{file("seed", ""), special(kind, name, target), file(second, "")} {
			if entry.Typeflag == 0 {
				entry.Typeflag = tar.TypeReg
			}
			err = errors.Join(err, tree.applyEntry(&entry.Header, strings.NewReader("")))
		}
		if err = errors.Join(err, tree.fit(Defaults{})); err != nil {
			if !errors.Is(err, ErrBad) {
				t.Fatal(err)
			}
			return
		}
		for _, n := range []*node{tree.root.children["dev"], tree.root.children["etc"], tree.root.children["etc"].children["glassbox"]} {
			if !n.isFolder() {
				t.Fatalf("the guest would mount on %+v", n)
			}
		}
		Check(t, walk("/", tree.root, func(name string, _ *node) error {
			if name != filepath.Clean(name) || strings.ContainsRune(name, 0) {
				return fmt.Errorf("the path %q", name)
			}
			return nil
		}))
	})
}
