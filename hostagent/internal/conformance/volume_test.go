//go:build linux && amd64

package conformance

import (
	"slices"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/volumes"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func (h *host) carriesAVolume(t *testing.T) {
	const name, size = "notes", 16 << 20
	succeeds(volumes.Shelf{DataDir: h.data}.Create(t.Context(), volumes.Order{
		Tenant: tenant, Name: name, Bytes: size, Quota: size, Format: hostagent.FormatVolume,
		Record: func(volumes.Volume) error { return nil },
	}))(t)

	writer := h.start(t, nil, &glassboxv1.VolumeMount{Name: name, Path: "/mnt"})
	// The sync sends the drive a flush, which a VMM ignores on a session's own disk.
	content := writer.run(t, "head -c 1M /dev/urandom | tee /mnt/noise; sync /mnt/noise")
	writer.endClean(t)
	if got := writer.only(t, event.DiskChange).GetDiskChange(); got.GetChange() != event.Created || got.GetVolume() != name ||
		string(got.GetVolumePath()) != "/noise" || !isDigestOf(got.GetSha256(), content) {
		t.Errorf("the writer's change is %v", got)
	}

	reader := h.start(t, nil, &glassboxv1.VolumeMount{Name: name, Path: "/srv", ReadOnly: true})
	if got, complaint, _ := reader.try(t, "cat /srv/noise; rm /srv/noise"); got != content || !strings.Contains(complaint, "Read-only") {
		t.Errorf("the reader got %d bytes of %d, or not the right ones, and its removal said %q", len(got), len(content), complaint)
	}
	reader.endClean(t)
	if changes := reader.changes(t); len(changes) > 0 {
		t.Errorf("the reader's changes are %q", changes)
	}
	if mounted := reader.only(t, event.SessionOpen).GetSessionOpen().GetVolumes(); !slices.ContainsFunc(mounted, func(m *glassboxv1.MountedVolume) bool {
		return m.GetReadOnly() && m.GetLastWriterSessionId() == writer.ID().String()
	}) {
		t.Errorf("the reader's record should name the writer: %v", mounted)
	}
}
