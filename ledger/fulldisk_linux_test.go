package ledger

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/glassbox/glassbox/internal/durable"
)

// Each round leaves one more page free, so the disk fills at each write that
// takes space in turn, Tessera's included.
func TestRealDiskFillingStopsTheSessionAndLosesNothing(t *testing.T) {
	root := t.TempDir()
	if err := syscall.Mount("tmpfs", root, "tmpfs", 0, "size=1m"); err != nil {
		if os.Geteuid() == 0 && os.Getenv("CI")+os.Getenv("GLASSBOX_TEST_VM") != "" {
			t.Fatalf("mounting a small disk: %v", err)
		}
		t.Skipf("only root can mount a small disk; the injected full disk is tested anyway: %v", err)
	}
	t.Cleanup(func() { check(t, syscall.Unmount(root, syscall.MNT_DETACH)) })
	ballast := filepath.Join(root, "ballast")
	for pages := 0; ; pages++ {
		check(t, os.RemoveAll(filepath.Join(root, "data")))
		var out bytes.Buffer
		check(t, work(root, durable.Disk{}, &out))
		var fs syscall.Statfs_t
		check(t, syscall.Statfs(root, &fs))
		check(t, os.WriteFile(ballast, make([]byte, (int64(fs.Bavail)-int64(pages))*fs.Bsize), 0o600))

		err := work(root, durable.Disk{}, &out)
		if err != nil && !strings.Contains(err.Error(), "free some space") {
			t.Errorf("%d pages free: %v", pages, err)
		}
		check(t, os.Remove(ballast))
		checkRecovered(t, root, out.String())
		if err == nil {
			if pages < 5 {
				t.Errorf("a session fitted in %d pages", pages)
			}
			return
		}
	}
}
