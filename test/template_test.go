//go:build linux

package test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

const booting = "booting the template"

// cachedImage is the folder of the user's newest base image.
func cachedImage(t *testing.T) string {
	cache, _ := os.UserCacheDir()
	indexes, _ := filepath.Glob(filepath.Join(cache, "glassbox", "*-image-*", "index.json"))
	if len(indexes) == 0 {
		t.Fatalf("no image in %s", cache)
	}
	return filepath.Dir(slices.MaxFunc(indexes, func(a, b string) int {
		first, _ := os.Stat(a)
		second, _ := os.Stat(b)
		return first.ModTime().Compare(second.ModTime())
	}))
}

// ownCache gives the host an empty cache of templates, and returns its folder.
func (h *host) ownCache() string {
	h.env = append(h.env, "XDG_CACHE_HOME="+h.dir)
	cache := filepath.Join(h.dir, "glassbox")
	if err := os.Mkdir(cache, 0o700); err != nil {
		h.t.Fatal(err)
	}
	return cache
}

// launch starts a call and returns at once.
func (h *host) launch(arguments ...string) *running {
	r := &running{Cmd: h.command(arguments...)}
	r.Stderr = &r.stderr
	if err := r.Start(); err != nil {
		h.t.Fatal(err)
	}
	return r
}

// qemuOf returns the PID of a process's QEMU, or 0.
func qemuOf(parent int) uint32 {
	processes, _ := os.ReadDir("/proc")
	for _, process := range processes {
		var pid uint32
		if _, err := fmt.Sscan(process.Name(), &pid); err != nil {
			continue
		}
		if status := procStatus(pid); status["PPid"] == fmt.Sprint(parent) && strings.HasPrefix(status["Name"], "qemu") {
			return pid
		}
	}
	return 0
}

// Each step starts from the cache that the last one left, since a boot is slow.
func TestTemplateSnapshotIsBuiltOnceAndRebuiltWhenUnfit(t *testing.T) {
	h := newHost(t).warm()
	cache, image := h.ownCache(), cachedImage(t)
	if err := os.Symlink(image, filepath.Join(cache, filepath.Base(image))); err != nil {
		t.Fatal(err)
	}
	interruptBoot := func(signal syscall.Signal) outcome {
		r, qemu := h.launch("run", "true"), uint32(0)
		eventually(t, "QEMU boots", func() bool { qemu = qemuOf(r.Process.Pid); return qemu != 0 })
		signalProcess(t, r.Process.Pid, signal)
		got := r.finish()
		eventually(t, "QEMU has ended", func() bool { return hasEnded(qemu) })
		return got
	}
	interruptBoot(syscall.SIGINT).is(t, 130, booting).saysOneLine(t)
	interruptBoot(syscall.SIGKILL)

	first, second := h.launch("run", "true"), h.launch("run", "true")
	said := first.finish().is(t, 0).stderr + second.finish().is(t, 0).stderr
	if strings.Count(said, booting) != 1 || !strings.Contains(said, "waiting for a template") {
		t.Errorf("of two builders, one should boot and the other wait:\n%s", said)
	}
	var folder syscall.Stat_t
	err := syscall.Stat(cache, &folder)
	drafts, _ := filepath.Glob(filepath.Join(cache, "draft"))
	if left := slices.Concat(drafts, cgroupsOf(fmt.Sprintf("template-%d-%d", folder.Dev, folder.Ino))); err != nil || len(left) > 0 {
		t.Errorf("the killed builder's %q are left: %v", left, err)
	}
	if said := h.shell("true").is(t, 0).stderr; said != "" {
		t.Errorf("a sound snapshot was not used: %s", said)
	}

	states, _ := filepath.Glob(filepath.Join(cache, "*-snapshot-*", "state"))
	if len(states) != 1 {
		t.Fatalf("snapshots: %q", states)
	}
	if err := errors.Join(os.Chmod(states[0], 0o644), os.Truncate(states[0], 1000)); err != nil {
		t.Fatal(err)
	}
	h.shell("echo mended").is(t, 0, booting).prints(t, "mended\n")

	// Another QEMU, as after an upgrade. The boot's start is proof enough.
	qemu, _ := exec.LookPath("qemu-system-x86_64")
	prefix := openFolder(t)
	upgrade := exec.Command("sh", "-ec", `mkdir "$2/bin"; cp "$1" "$2/bin"`, "-", qemu, prefix)
	if output, err := upgrade.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	h.env = append(h.env, "PATH="+prefix+"/bin:"+os.Getenv("PATH"))
	r := h.launch("run", "true")
	eventually(t, "a new snapshot is begun", func() bool {
		_, err := os.Stat(filepath.Join(cache, "draft", "state"))
		return err == nil || hasEnded(uint32(r.Process.Pid))
	})
	_ = r.Process.Signal(syscall.SIGINT) // it may have ended
	if got := r.finish(); !strings.Contains(got.stderr, booting) {
		t.Errorf("another QEMU's snapshot was used: %+v", got)
	}
}

// fromMirror makes the host build its image, with the real mmdebstrap, from a
// mirror of the test's. It returns a check that a build has left nothing.
func (h *host) fromMirror(serve http.HandlerFunc) (isClean func() bool) {
	mirror := httptest.NewServer(serve)
	h.t.Cleanup(mirror.Close)
	cache, scratch := h.ownCache(), openFolder(h.t)
	h.env = append(h.env, "GLASSBOX_DEBIAN_MIRROR="+mirror.URL, "TMPDIR="+scratch, "http_proxy=", "no_proxy=127.0.0.1")
	return func() bool {
		roots, _ := os.ReadDir(scratch)
		images, _ := filepath.Glob(filepath.Join(cache, "*-image-*"))
		return len(roots)+len(images) == 0
	}
}

func TestTemplateImageBuildCanBeInterrupted(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			h := newHost(t)
			asked := make(chan struct{})
			tell := sync.OnceFunc(func() { close(asked) })
			hungUp := make(chan struct{}, 100)
			isClean := h.fromMirror(func(_ http.ResponseWriter, request *http.Request) {
				tell()
				select {
				case <-request.Context().Done():
					hungUp <- struct{}{}
				case <-t.Context().Done():
				}
			})
			r := h.launch("run", "true")
			eventually(t, "the mirror is asked", func() bool {
				select {
				case <-asked:
					return true
				default:
					return hasEnded(uint32(r.Process.Pid))
				}
			})
			signalProcess(t, r.Process.Pid, signal)
			if got := r.finish(); signal == syscall.SIGINT {
				got.is(t, 130, "building the base template")
			}
			eventually(t, "apt has gone, and the half-made root too", func() bool { return len(hungUp) > 0 && isClean() })
		})
	}
}

func TestTemplateImageBuildNamesABadMirror(t *testing.T) {
	h := newHost(t)
	isClean := h.fromMirror(http.NotFound)
	h.shell("true").is(t, 125, "could not build the base template", "127.0.0.1")
	if !isClean() {
		t.Error("the failed build left something")
	}
}
