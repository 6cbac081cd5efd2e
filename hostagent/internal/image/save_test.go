//go:build linux

package image

import (
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/collectors/disk"
	"github.com/glassbox/glassbox/internal/mask"
)

func TestASecretIsFoundWhereverASessionLeftIt(t *testing.T) {
	t.Parallel()
	const value = "a-value-that-must-not-last"
	written := func(name string, parts ...string) disk.File {
		return disk.File{Path: name, Mode: unix.S_IFREG, Inode: 12, Size: int64(len(strings.Join(parts, ""))), Copy: func(to io.Writer) (err error) {
			for i := 0; err == nil && i < len(parts); i++ {
				_, err = io.WriteString(to, parts[i])
			}
			return err
		}}
	}
	for name, c := range map[string]struct {
		file     disk.File
		defaults Defaults
	}{
		"across two writes": {file: written("/a", "\x00"+value[:9], value[9:]+"\x00")},
		"in base64":         {file: written("/a", "YS12YWx1ZS10aGF0LW11c3Qtbm90LWxhc3Q=")},
		"in a name":         {file: written("/" + value)},
		"in a link":         {file: disk.File{Path: "/a", Mode: unix.S_IFLNK, Inode: 12, Target: value}},
		"in a variable":     {written("/a"), Defaults{Environment: []string{"A=" + value}}},
	} {
		_, err := Save(t.Context(), filepath.Join(t.TempDir(), "image"), Session{
			Walk: func(visit func(disk.File) error) error { return visit(c.file) }, Defaults: c.defaults, Secrets: (*mask.Set)(nil).With(value, "[masked]"),
		})
		if !errors.Is(err, ErrBad) || !strings.Contains(err.Error(), "holds a secret") || strings.Contains(err.Error(), value) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestDefaultsAreLaidOverThoseOfTheParent(t *testing.T) {
	t.Parallel()
	got := Defaults{Environment: []string{"B=3", "C=4"}, Directory: "/new"}.Over(Defaults{[]string{"A=1", "B=2"}, "app", "/old"})
	if !slices.Equal(got.Environment, []string{"A=1", "B=3", "C=4"}) || got.User != "app" || got.Directory != "/new" {
		t.Errorf("%+v", got)
	}
}
