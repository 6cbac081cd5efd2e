//go:build linux

package hostagent

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Never make testdata/snapshot-v1 anew.
func TestASnapshotsManifestInTheFirstFormatIsStillRead(t *testing.T) {
	shelf, session, id := Snapshots{t.TempDir()}, strings.Repeat("a", 32), strings.Repeat("b", 32)
	if err := os.CopyFS(filepath.Join(shelf.DataDir, "snapshots", "acme", session+"."+id), os.DirFS("testdata/snapshot-v1")); err != nil {
		t.Fatal(err)
	}
	got, err := shelf.Find("acme", id)
	if err != nil || got.GetSessionId() != session || got.GetCreateTime().GetSeconds() != 1798000000 || got.GetExpireTime().GetSeconds() != 1798086400 ||
		got.GetTemplate().GetName() != "tiny" || got.GetSaved().GetFormat() != 1 || got.GetGlassboxVersion() != "dev" || got.GetEvent() != 41 ||
		fmt.Sprintf("%x", got.GetSha256()) != "9df1425088fa9faac988370de4035c73819ee09f567cc8a33510bc048984b025" {
		t.Errorf("got {%v}: %v", got, err)
	}
}

func TestASnapshotGivesUpItsFilesAfterItsSessionHasEnded(t *testing.T) {
	p := pausedV1(t)
	about, _, err := p.Snapshot(t.Context(), SnapshotRequest{Lifetime: time.Hour})
	_, _, unclosed := p.Close(t.Context(), ReasonDestroyed)
	if err := errors.Join(err, unclosed); err != nil {
		t.Fatal(err)
	}
	from, err := p.host.OpenSnapshot(p.records, about)
	if err != nil {
		t.Fatal(err)
	}
	for _, today := range []*glassboxv1.FilePolicy{{Exportable: []string{"/elsewhere"}}, {MaxDownloadBytes: 4}, {Scanner: []string{"false"}}} {
		if _, err := from.Salvage(t.Context(), &glassboxv1.Policy{Files: today}, "/work/report"); !errors.Is(err, ErrPolicy) {
			t.Errorf("under {%v}: %v", today, err)
		}
	}
	packed, err := from.Salvage(t.Context(), nil, "/work/report")
	if err != nil {
		t.Fatal(err)
	}
	defer packed.Close()
	whole, unread := io.ReadAll(io.NewSectionReader(packed, 0, int64(packed.Size)))
	entries := tar.NewReader(strings.NewReader(string(whole)))
	header, unlisted := entries.Next()
	content, err := io.ReadAll(entries)
	if err := errors.Join(unread, unlisted, err); err != nil || header.Name != "work/report" || string(content) != "written before the pause\n" {
		t.Errorf("got %+v with %q: %v", header, content, err)
	}

	stream, err := p.records.TenantStream(about.GetTenant())
	if err != nil {
		t.Fatal(err)
	}
	var recorded []byte
	for stored, err := range p.records.Events(stream, 0) {
		var detail glassboxv1.Detail
		if err == nil && stored.Kind == event.FileDownload && proto.Unmarshal(stored.Detail, &detail) == nil {
			recorded = append(recorded, detail.GetTransfer().GetContent().GetSha256()...)
		}
	}
	if digest := sha256.Sum256(whole); string(recorded) != string(digest[:]) {
		t.Errorf("the tenant's stream has the digests %x, and the tar file %x", recorded, digest)
	}
}
