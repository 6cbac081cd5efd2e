//go:build linux

package hostagent

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/hostagent/internal/packages"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// pausedV1 is a session as format 1 stored it, less its memory, with a key that
// guards nothing else. It wrote /work/report. Never make these files anew.
func pausedV1(t *testing.T) *Paused {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	h := &Host{driver: fingerprinted{fingerprint: "another"}, config: Config{DataDir: t.TempDir()}, caches: map[cacheName]*packages.Cache{}}
	records, err := ledger.Open(t.Context(), h.config.DataDir)
	check(err)
	t.Cleanup(func() { records.Close() })
	stream, err := records.Create(t.Context(), "acme")
	check(err)
	p := &Paused{host: h, records: records, id: stream.ID(), state: &glassboxv1.SavedState{}}
	golden, folder := os.DirFS("testdata/paused-v1"), p.folder()
	state, err := fs.ReadFile(golden, "state.json")
	check(errors.Join(err, protojson.Unmarshal(state, p.state), folder.Begin(), os.CopyFS(folder.Dir, golden)))
	check(errors.Join(os.Rename(filepath.Join(folder.Dir, "key"), folder.KeyFile), p.park(t.Context(), recorder{Stream: stream}, "requested", "")))
	return h.FindPaused(records, stream.ID())
}

func TestASessionPausedInTheFirstFormatStillGivesUpItsFiles(t *testing.T) {
	p := pausedV1(t)
	if kept, err := p.readNotes(); err != nil || kept.Environment["MODE"] != "golden" || kept.Opening.message.GetTemplate().GetName() != "tiny" {
		t.Fatalf("its notes are %+v: %v", kept, err)
	}
	if _, _, err := p.Resume(t.Context(), ResumeRequest{}); !errors.Is(err, ErrCannotResume) || !strings.Contains(err.Error(), "release dev ") {
		t.Errorf("resuming it elsewhere: %v", err)
	}

	packed, err := p.Salvage(t.Context(), "/work/report")
	if err != nil {
		t.Fatal(err)
	}
	defer packed.Close()
	entries := tar.NewReader(io.NewSectionReader(packed, 0, int64(packed.Size)))
	header, unlisted := entries.Next()
	content, err := io.ReadAll(entries)
	if err := errors.Join(unlisted, err); err != nil || header.Name != "work/report" || string(content) != "written before the pause\n" {
		t.Errorf("got %+v with %q: %v", header, content, err)
	}

	summary, _, err := p.Close(t.Context(), ReasonDestroyed)
	if err != nil || summary.GetMessage() != "" {
		t.Errorf("closed with {%v}: %v", summary, err)
	}
	var changed []string
	for stored, err := range p.records.Events(p.id, 0) {
		var detail glassboxv1.Detail
		if err := errors.Join(err, proto.Unmarshal(stored.Detail, &detail)); err != nil {
			t.Fatal(err)
		}
		if stored.Kind == event.DiskChange {
			changed = append(changed, string(detail.GetDiskChange().GetPath()))
		}
	}
	if !slices.Equal(changed, []string{"/work/report"}) {
		t.Errorf("the disk's changes are %q", changed)
	}
}
