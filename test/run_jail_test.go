//go:build linux

package test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/internal/event"
)

// checkJail compares what the record claims with what /proc shows.
func (h *host) checkJail(r *running, callerUID int) (layers []string) {
	t := h.t
	layers = h.only(event.SessionOpen).GetSessionOpen().GetRuntime().GetJail()
	proc, status := fmt.Sprintf("/proc/%d/", r.vm.GetHostPid()), procStatus(r.vm.GetHostPid())
	uid := strconv.Itoa(int(r.vm.GetHostUid()))
	for field, want := range map[string]string{
		"Uid": strings.Join([]string{uid, uid, uid, uid}, " "), "Seccomp": "2", "NoNewPrivs": "1",
		"CapEff": "0000000000000000", "CapPrm": "0000000000000000",
	} {
		if status[field] != want {
			t.Errorf("QEMU's %s is %q, want %q", field, status[field], want)
		}
	}
	claims := func(layer string, holds bool) {
		if claimed := slices.Contains(layers, layer); claimed != holds {
			t.Errorf("%s: the record says %v, and /proc %v", layer, claimed, holds)
		}
	}
	claims("own-uid", uid != "0" && uid != strconv.Itoa(callerUID))
	cgroups, _ := os.ReadFile(proc + "cgroup")
	claims("cgroup", strings.Contains(string(cgroups), "glassbox-"+h.only(event.SessionOpen).Stream.String()))
	for _, namespace := range []string{"mnt", "pid", "net", "ipc", "uts"} {
		ours, _ := os.Readlink("/proc/self/ns/" + namespace)
		theirs, err := os.Readlink(proc + "ns/" + namespace)
		claims("namespaces", err == nil && theirs != ours)
	}
	if slices.Contains(layers, "namespaces") {
		checkJailRoot(t, proc+"root")
	}

	ram, err := os.OpenFile(proc+"fd/3", os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer ram.Close()
	if seals, err := unix.FcntlInt(ram.Fd(), unix.F_GET_SEALS, 0); err != nil || seals&unix.F_SEAL_WRITE == 0 {
		t.Errorf("the template's memory is not sealed: seals %#x, %v", seals, err)
	}
	return layers
}

func checkJailRoot(t *testing.T, root string) {
	for folder, allowed := range map[string][]string{
		"": {"dev", "etc", "lib", "lib64", "proc", "usr"}, "/dev": {"kvm", "null", "urandom"},
		"/etc": {"ld.so.cache"}, "/proc": {"1", "self", "thread-self"}, "/usr/bin": {"qemu-system-x86_64"},
	} {
		entries, err := os.ReadDir(root + folder)
		if err != nil {
			t.Error(err)
		}
		for _, entry := range entries {
			if !slices.Contains(allowed, entry.Name()) {
				t.Errorf("QEMU can see %s/%s", folder, entry.Name())
			}
		}
	}
	for _, folder := range []string{"/", "/usr/lib"} {
		var mount unix.Statfs_t
		if err := unix.Statfs(root+folder, &mount); err != nil || mount.Flags&unix.ST_RDONLY == 0 {
			t.Errorf("QEMU's %s is not read-only: %v", folder, err)
		}
	}
}

func TestRunJailsQEMUAsItsRecordSays(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	r := h.startSleeper()
	layers := h.checkJail(r, os.Geteuid())
	if os.Geteuid() == 0 && !slices.Contains(layers, "own-uid") {
		t.Errorf("root's jail has only %q", layers)
	}
	if report := h.must("doctor"); !strings.Contains(report, "  "+strings.Join(layers, ", ")+"\n") {
		t.Errorf("doctor does not name the layers %q:\n%s", layers, report)
	}
	signalProcess(t, r.Process.Pid, syscall.SIGTERM)
	r.finish().is(t, 128+15)
}

// openFolder can be reached by any user, unlike the test's own.
func openFolder(t *testing.T) string {
	dir := t.TempDir()
	if err := errors.Join(os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o777|os.ModeSticky)); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestRunWorksForAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	const nobody = 65534
	h := newHost(t).warm()
	if os.Geteuid() != 0 {
		t.Skip("all the other tests are already an ordinary user's")
	}
	home := openFolder(t)
	setUp := exec.Command("sh", "-ec", `mkdir -p cache/glassbox; cp -a "$1" cache/glassbox; cp "$2" .; chown -R 65534:65534 .`, "-", cachedImage(t), h.binary)
	setUp.Dir = home
	if output, err := setUp.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	h.dir, h.binary, h.data = home, filepath.Join(home, "glassbox"), filepath.Join(home, "data")
	h.env = []string{"PATH=/usr/bin:/bin", "HOME=" + home, "XDG_CACHE_HOME=" + home + "/cache", "GLASSBOX_DATA=" + h.data}
	r := h.sleeper()
	r.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	h.checkJail(h.awaitSleeper(r), nobody)
	if missing := h.only(event.SessionOpen).GetSessionOpen().GetRuntime().GetJailMissing(); !slices.Contains(missing, "own-uid") {
		t.Errorf("declared only %q as missing", missing)
	}
	signalProcess(t, r.Process.Pid, syscall.SIGINT)
	r.finish().is(t, 130)
	h.closedAs("interrupted")
	h.verify("last").is(t, 0)
}
