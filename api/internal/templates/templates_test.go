//go:build linux

package templates

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/sync/errgroup"

	"github.com/glassbox/glassbox/api/internal/images"
	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/internal/caller"
	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// newService returns a service, acme's context, and an image to upload.
func newService(t *testing.T) (*Service, context.Context, []byte) {
	t.Helper()
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	dir := t.TempDir()
	records, err := ledger.Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { records.Close() })
	var archive bytes.Buffer
	image, err := random.Image(100, 1)
	if err == nil {
		err = tarball.Write(name.MustParseReference("images.example/app"), image, &archive)
	}
	if err != nil {
		t.Fatal(err)
	}
	s := &Service{Shelf: Shelf{DataDir: dir}, Records: records, Allowance: func(string) (uint64, images.Puller) { return 1 << 20, nil }}
	return s, caller.With(t.Context(), &glassboxv1.Caller{Tenant: "acme"}), archive.Bytes()
}

func drafts(s *Service) []string {
	found, _ := filepath.Glob(s.path("acme", draftPrefix+"*"))
	return found
}

func TestVersionsMadeAtOnceGetTheirOwnNumbers(t *testing.T) {
	s, ctx, archive := newService(t)
	var all errgroup.Group
	for range 4 {
		all.Go(func() error { _, err := s.Upload(ctx, "app", bytes.NewReader(archive)); return err })
	}
	if err := all.Wait(); err != nil {
		t.Fatal(err)
	}
	if numbers, err := s.numbers("acme", "app"); !slices.Equal(numbers, []uint32{4, 3, 2, 1}) {
		t.Errorf("got %v, %v", numbers, err)
	}
}

func TestCollectSparesADraftInUseAndACutUploadLeavesNothing(t *testing.T) {
	s, ctx, archive := newService(t)
	from, to := io.Pipe()
	var uploading errgroup.Group
	uploading.Go(func() error {
		_, err := s.Upload(ctx, "app", io.MultiReader(from, iotest.ErrReader(errors.New("the caller left"))))
		return err
	})
	_, err := to.Write(archive)
	if err := errors.Join(err, s.Collect()); err != nil || len(drafts(s)) != 1 {
		t.Errorf("in mid-upload: %v, and the drafts %q", err, drafts(s))
	}
	to.Close()
	err = uploading.Wait()
	if made, _ := s.list("acme"); err == nil || len(made)+len(drafts(s)) > 0 {
		t.Errorf("got %v, the versions %v and the drafts %q", err, made, drafts(s))
	}
}

func TestADamagedVersionIsNeverPassedOverAndCanBeDeleted(t *testing.T) {
	s, ctx, archive := newService(t)
	_, first := s.Upload(ctx, "app", bytes.NewReader(archive))
	_, second := s.Upload(ctx, "app", bytes.NewReader(archive))
	if err := errors.Join(first, second, os.WriteFile(s.path("acme", "app", "2", versionFile), []byte("{"), 0o600)); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Image("acme", "app"); problem.Reason(err) != problem.Internal.Reason {
		t.Errorf("got %v", err)
	}
	if _, err := s.DeleteTemplate(ctx, &glassboxv1.DeleteTemplateRequest{Template: "app:2"}); err != nil {
		t.Fatal(err)
	}
	if image, err := s.Image("acme", "app"); image.Identity.GetVersion() != 1 {
		t.Errorf("got %v, %v", image, err)
	}
}

func TestAllOfAnImagesFilesCountAgainstTheQuota(t *testing.T) {
	s, ctx, archive := newService(t)
	made, err := s.Upload(ctx, "app", bytes.NewReader(archive))
	if err != nil {
		t.Fatal(err)
	}
	var stored uint64
	for _, file := range []string{"root.erofs", "inventory.cdx.json", "manifest.json"} {
		info, err := os.Stat(filepath.Join(s.imageDir("acme", made), file))
		if err != nil {
			t.Fatal(err)
		}
		stored += uint64(info.Size())
	}
	s.Allowance = func(string) (uint64, images.Puller) { return 2*stored - 1, nil }
	if _, err := s.Upload(ctx, "app", bytes.NewReader(archive)); made.GetSizeBytes() != stored || problem.Reason(err) != problem.TenantQuota.Reason {
		t.Errorf("%d bytes are charged for %d, and one more version gave %v", made.GetSizeBytes(), stored, err)
	}
}
