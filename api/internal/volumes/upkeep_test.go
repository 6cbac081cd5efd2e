//go:build linux

package volumes

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/glassbox/glassbox/api/internal/trail"
	"github.com/glassbox/glassbox/internal/caller"
	"github.com/glassbox/glassbox/internal/volumes"
	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAVolumeInUseUntilACrashExpiresFromThen(t *testing.T) {
	records, err := ledger.Open(t.Context(), t.TempDir())
	check(t, err)
	defer records.Close()
	s := &Service{Records: records}
	v, err := s.shelf().Create(t.Context(), volumes.Order{
		Tenant: "acme", Name: "notes", Bytes: 16 << 20, Quota: 16 << 20, ExpireAfter: time.Hour,
		Format: func(context.Context, *os.File) error { return nil }, Record: func(volumes.Volume) error { return nil },
	})
	check(t, err)
	check(t, trail.Call(caller.With(t.Context(), &glassboxv1.Caller{Tenant: "acme"}), records, "VolumeService/CreateVolume", target(v), nil))
	reader, err := v.Claim(false)
	check(t, err)
	mounted := time.Now().Add(-2 * time.Hour)
	check(t, os.Chtimes(filepath.Join(records.Dir(), "volumes", "acme", target(v), "claim"), mounted, mounted))
	check(t, s.Expire(t.Context(), time.Now()))
	reader.Release() // Never opened, so it leaves no more behind than a crash.

	for _, after := range []time.Duration{0, 2 * time.Hour} {
		check(t, s.Expire(t.Context(), time.Now().Add(after)))
		if _, err := s.shelf().Find("acme", "notes"); (err == nil) != (after == 0) {
			t.Errorf("%v after the crash: %v", after, err)
		}
	}
}
