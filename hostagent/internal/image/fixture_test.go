//go:build linux

package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/erofs/go-erofs"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type Entry struct {
	tar.Header
	Content string
}

func file(name, content string) Entry { return Entry{tar.Header{Name: name, Mode: 0o644}, content} }

func special(kind byte, name, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target, Mode: 0o755}}
}

func Link(name, target string) Entry { return special(tar.TypeSymlink, name, target) }
func hard(name, target string) Entry { return special(tar.TypeLink, name, target) }
func folder(name string) Entry       { return special(tar.TypeDir, name, "") }

func archive(t testing.TB, entries ...Entry) []byte {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, entry := range entries {
		entry.Typeflag, entry.Size = cmp.Or(entry.Typeflag, tar.TypeReg), int64(len(entry.Content))
		Check(t, w.WriteHeader(&entry.Header))
		_, err := io.WriteString(w, entry.Content)
		Check(t, err)
	}
	Check(t, w.Close())
	return packed.Bytes()
}

func ofArchives(t testing.TB, config v1.Config, archives ...[]byte) v1.Image {
	made, err := mutate.Config(empty.Image, config)
	Check(t, err)
	for _, packed := range archives {
		made, err = mutate.AppendLayers(made, static.NewLayer(packed, types.OCIUncompressedLayer))
		Check(t, err)
	}
	return made
}

func OCI(t testing.TB, config v1.Config, layers ...[]Entry) v1.Image {
	var archives [][]byte
	for _, entries := range layers {
		archives = append(archives, archive(t, entries...))
	}
	return ofArchives(t, config, archives...)
}

// made is an image, read back from its folder.
type made struct {
	*testing.T
	*Manifest
	dir  string
	root fs.FS
}

func imported(t *testing.T, layers ...[]Entry) made {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "image")
	_, err := Import(t.Context(), dir, OCI(t, v1.Config{}, layers...), nil)
	Check(t, err)
	return readBack(t, dir)
}

func readBack(t *testing.T, dir string) made {
	t.Helper()
	m, err := ReadManifest(dir)
	Check(t, err)
	stored, err := os.Open(filepath.Join(dir, RootFile))
	Check(t, err)
	t.Cleanup(func() { stored.Close() })
	root, err := erofs.Open(stored)
	Check(t, err)
	return made{t, m, dir, root}
}

const absent, aFolder = "(absent)", "(folder)"

// holds checks paths against a file's content, "->TARGET", aFolder or absent.
func (m made) holds(want map[string]string) {
	m.Helper()
	for name, expected := range want {
		got := absent
		if info, err := fs.Lstat(m.root, name); err == nil && info.IsDir() {
			got = aFolder
		} else if target, err := fs.ReadLink(m.root, name); err == nil {
			got = "->" + target
		} else if content, err := fs.ReadFile(m.root, name); err == nil {
			got = string(content)
		}
		if got != expected {
			m.Errorf("%s is %q, want %q", name, got, expected)
		}
	}
}
