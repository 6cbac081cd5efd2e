//go:build linux

package volumes

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// Never make testdata/v1 anew. Its disk and index are mere words, for this package does not look into them.
func TestAVolumesFolderInTheFirstFormatIsStillRead(t *testing.T) {
	shelf := Shelf{DataDir: t.TempDir()}
	uncopied := os.CopyFS(shelf.DataDir, os.DirFS("testdata/v1"))
	v, err := shelf.Find("acme", "notes")
	if err := errors.Join(uncopied, err); err != nil {
		t.Fatal(err)
	}
	if got := v.Describe(); got.GetId() != strings.Repeat("c", 32) || got.GetState() != Free || got.GetExpireAfter().AsDuration() != time.Hour ||
		got.GetCreateTime().AsTime().Format(time.DateTime) != "2026-12-01 10:00:00" {
		t.Errorf("got {%v}", got)
	}
	want := []Writer{{Session: strings.Repeat("a", 32), From: 41}, {Session: strings.Repeat("b", 32), Unsettled: true}}
	if got, err := v.Writers(); err != nil || !slices.Equal(got, want) {
		t.Errorf("the writers are %v: %v", got, err)
	}
	claim, err := v.Claim(false)
	if err != nil {
		t.Fatal(err)
	}
	defer claim.Release()
	unopened := claim.Open()
	image, unread := io.ReadAll(claim.Disk)
	if index, err := claim.Index(); errors.Join(unopened, unread, err) != nil || string(image) != "disk" || string(index) != "index" {
		t.Errorf("the disk is %q and the index %q: %v", image, index, errors.Join(unopened, unread, err))
	}
}
