//go:build linux

package template

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestDamagedEntryIsRebuiltAndSoundOneIsNot(t *testing.T) {
	store, builds := &Store{Dir: t.TempDir(), Progress: io.Discard}, 0
	build := func(dir string) error {
		builds++
		return os.WriteFile(filepath.Join(dir, "part"), []byte("content"), 0o600)
	}
	part, index := filepath.Join(store.path("entry"), "part"), filepath.Join(store.path("entry"), indexFile)
	for round, damage := range []func() error{
		func() error { return nil },
		func() error { return os.Remove(part) },
		func() error { return errors.Join(os.Chmod(part, 0o600), os.Truncate(part, 1)) },
		func() error { return os.Chtimes(part, time.Time{}, time.Now().Add(time.Hour)) },
		func() error { return os.Truncate(index, 5) },
		func() error { return os.WriteFile(index, []byte("{}"), 0o600) },
	} {
		err := damage()
		for range 2 {
			_, failed := store.entry(t.Context(), "entry", build)
			err = errors.Join(err, failed)
		}
		if err != nil || builds != round+1 {
			t.Fatalf("round %d: %d builds, %v", round, builds, err)
		}
	}
}

func TestFullCacheGetsARemedyAndKeepsNoDraft(t *testing.T) {
	store := &Store{Dir: t.TempDir(), Progress: io.Discard}
	_, err := store.entry(t.Context(), "entry", func(string) error { return syscall.ENOSPC })
	if left, _ := os.ReadDir(store.Dir); err == nil || !strings.Contains(err.Error(), "XDG_CACHE_HOME") || len(left) != 1 {
		t.Errorf("got %v, and besides the lock %v", err, left)
	}
}

func TestSizeIsTheSmallestClassWithRoomForTheGuest(t *testing.T) {
	for limits, want := range map[*glassboxv1.Limits]Size{
		{MemoryBytes: 512 << 20, DiskBytes: 2 << 30, CpuMillis: 1000}: {1 << 30, 4 << 30, 1, false},
		{MemoryBytes: 1 << 30, DiskBytes: 4 << 30, CpuMillis: 1001}:   {2 << 30, 16 << 30, 2, false},
		{MemoryBytes: 16 << 20, DiskBytes: 1 << 20, CpuMillis: 100}:   {1 << 30, 4 << 30, 1, false},
	} {
		if got := SizeFor(limits); got != want {
			t.Errorf("%v gave %+v, want %+v", limits, got, want)
		}
	}
}
