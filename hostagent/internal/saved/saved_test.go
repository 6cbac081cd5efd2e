//go:build linux

package saved

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFile(t *testing.T) *os.File {
	file, err := os.CreateTemp(t.TempDir(), "file")
	check(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

func newFolder(t *testing.T) Folder {
	f := Folder{Dir: filepath.Join(t.TempDir(), "saved"), KeyFile: filepath.Join(t.TempDir(), "keys", "key")}
	check(t, f.Begin())
	return f
}

func TestSparseFilesComeBackAndCostOnlyTheirData(t *testing.T) {
	f, huge := newFolder(t), newFile(t)
	data := slices.Concat([]byte("in the clear"), make([]byte, 3<<20), []byte("end"))
	_, err := huge.WriteAt(data, 1<<36)
	check(t, errors.Join(err, huge.Truncate(1<<37)))
	digest, size, err := f.Write("part", Bytes(nil), File(huge), Bytes(data))
	check(t, err)
	stored, err := os.ReadFile(filepath.Join(f.Dir, "part"))
	check(t, err)
	if sum := sha256.Sum256(stored); size > 32<<10 || size != int64(len(stored)) || !bytes.Equal(sum[:], digest) || bytes.Contains(stored, data[:12]) {
		t.Errorf("stored as %d bytes: %.100q", size, stored)
	}

	empty, sparse, dense := newFile(t), newFile(t), newFile(t)
	check(t, f.Read("part", digest, empty, sparse, dense))
	got := make([]byte, len(data))
	_, errSparse := sparse.ReadAt(got, 1<<36)
	info, errSize := sparse.Stat()
	whole, err := os.ReadFile(dense.Name())
	check(t, errors.Join(errSparse, errSize, err))
	if !bytes.Equal(got, data) || !bytes.Equal(whole, data) || info.Size() != 1<<37 {
		t.Error("the files came back changed")
	}
}

func TestEveryAlterationIsRefused(t *testing.T) {
	f := newFolder(t)
	path, target := filepath.Join(f.Dir, "part"), newFile(t)
	digest, _, err := f.Write("part", Bytes([]byte("memory")))
	check(t, err)
	_, _, errOther := f.Write("other", Bytes([]byte("memory")))
	stored, errStored := os.ReadFile(path)
	other, err := os.ReadFile(filepath.Join(f.Dir, "other"))
	check(t, errors.Join(errOther, errStored, err))

	alterations := [][]byte{other, append(slices.Clone(stored), 0)}
	for i := range stored {
		flipped := slices.Clone(stored)
		flipped[i] ^= 1
		alterations = append(alterations, flipped, stored[:i])
	}
	for _, altered := range alterations {
		check(t, os.WriteFile(path, altered, 0o600))
		if err := f.Read("part", digest, target); !errors.Is(err, ErrAltered) {
			t.Fatalf("%q: %v", altered, err)
		}
	}
}

func TestALaterFormatIsNamed(t *testing.T) {
	f, later := newFolder(t), []byte("glassbox saved 2\n")
	check(t, os.WriteFile(filepath.Join(f.Dir, "part"), later, 0o600))
	digest := sha256.Sum256(later)
	if err := f.Read("part", digest[:]); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Error(err)
	}
}

func TestASharedFileOutlastsItsNameAndIsChecked(t *testing.T) {
	f, root := newFolder(t), newFile(t)
	_, err := root.WriteString("image")
	check(t, errors.Join(err, os.Remove(root.Name()), f.Share("root", root)))
	digest := sha256.Sum256([]byte("image"))
	opened, err := f.Shared("root", digest[:])
	check(t, err)
	opened.Close()
	if _, err := f.Shared("root", digest[1:]); !errors.Is(err, ErrAltered) {
		t.Error(err)
	}
}
