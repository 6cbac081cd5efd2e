//go:build linux

package test

import (
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
)

func TestRunStopsWhenTheDataDiskIsFull(t *testing.T) {
	t.Parallel()
	h := newHost(t).warm()
	if os.Geteuid() != 0 {
		t.Skip("only root can mount a small disk")
	}
	disk := t.TempDir()
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=16m"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) })
	h.data = filepath.Join(disk, "data")
	h.env = append(h.env, "GLASSBOX_DATA="+h.data)

	// The session's own disk fills it.
	h.shell("head -c 64M /dev/zero >/big; sync; sleep 60").is(t, 125, "space").saysOneLine(t)
	h.verify("last").is(t, 3)

	// It is full to begin with, or nearly so.
	ballast := filepath.Join(disk, "ballast")
	for _, pagesFree := range []int64{0, 3, 6, 9, 12, 20} {
		var space syscall.Statfs_t
		if err := syscall.Statfs(disk, &space); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(ballast, make([]byte, (int64(space.Bavail)-pagesFree)*space.Bsize), 0o600); err != nil {
			t.Fatal(err)
		}
		got := h.shell("echo ran").is(t, 125, "space", "free ")
		got.saysOneLine(t)
		got.prints(t, "")
		h.glassbox("doctor").is(t, 1)
		if err := os.Remove(ballast); err != nil {
			t.Fatal(err)
		}
		if got := h.verify("last"); got.code != 0 && got.code != 3 {
			t.Errorf("with %d pages free, the record came out as %+v", pagesFree, got)
		}
	}
	h.shell("true").is(t, 0)
	h.verify("last").is(t, 0)
}

func TestDoctorFailsOnlyWhenRunWould(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		variable, value string
		code            int
		line            string
	}{
		"ready":           {"LANG", "", 0, `ok +template +built and ready`},
		"no template":     {"XDG_CACHE_HOME", "cache", 0, `ok +template +not built`},
		"no QEMU":         {"PATH", "", 1, `FAIL +QEMU .*apt-get install qemu-system-x86`},
		"no Firecracker":  {"GLASSBOX_FIRECRACKER", "file", 0, `warn +Firecracker .*not used: .*file" is not a program; .*/releases`},
		"no data folder":  {"GLASSBOX_DATA", "file/data", 1, `FAIL +data folder .*set GLASSBOX_DATA`},
		"no cache folder": {"XDG_CACHE_HOME", "file", 1, `FAIL +cache folder .*set XDG_CACHE_HOME`},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t).warm()
			h.write("file", "")
			h.env = append(h.env, c.variable+"="+filepath.Join(h.dir, c.value))
			if report := h.glassbox("doctor").is(t, c.code).stdout; !regexp.MustCompile("(?m)^" + c.line).MatchString(report) {
				t.Errorf("no line like %q in\n%s", c.line, report)
			}
			if made, _ := os.ReadDir(h.dir); len(made) != 1 {
				t.Errorf("doctor made something: %v", made)
			}
			if c.code != 0 {
				h.shell("true").is(t, 125).saysOneLine(t)
			}
		})
	}
}
