//go:build linux

package test

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestAGuestWhoseSensorIsMutedIsCaught(t *testing.T) {
	t.Parallel()
	h := newHost(t).warm()
	muted := filepath.Join(h.dir, "muted-init")
	h.program("env", "CGO_ENABLED=0", "go", "build", "-C", filepath.Dir(h.binary), "-trimpath", "-buildvcs=false", "-ldflags=-s -w",
		"-tags", "mutedsensor", "-o", muted, "../cmd/glassbox-init")
	agent := succeeds(hostagent.NewHost(hostagent.Config{
		DataDir: h.data, CacheDir: filepath.Join(succeeds(os.UserCacheDir())(t), "glassbox"), GuestInit: succeeds(os.ReadFile(muted))(t),
	}))(t)
	defer agent.Close()
	session := succeeds(agent.Start(t.Context(), h.scribe().records, hostagent.Spec{Caller: &glassboxv1.Caller{Tenant: "acme"}}))(t)
	// With no policy, the gateway dials nothing.
	const script = `echo x >/root/planted; echo x >>/etc/passwd; rm /usr/bin/yes; (exec 3<>/dev/tcp/192.0.2.1/443)`
	succeeds(session.Execute(hostagent.Command{Argv: []string{"bash", "-c", script}, Stdout: io.Discard, Stderr: io.Discard}))(t).Result()
	if summary, _, err := session.Close(hostagent.ReasonCompleted); err != nil || !summary.GetCoverage().GetDrained() {
		t.Fatalf("the guest should seem healthy: %v, %v", summary, err)
	}

	events := h.events(session.ID().String())
	var found []string
	for _, e := range ofKind(events, event.Finding) {
		found = append(found, strings.Join([]string{e.Source, e.GetFinding().Reason, string(e.GetFinding().Subject)}, " "))
	}
	slices.Sort(found)
	if want := []string{
		"disk unreported_file /etc/passwd", "disk unreported_file /root/planted", "disk unreported_file /usr/bin/yes", "gateway unreported_connection 192.0.2.1:443",
	}; !slices.Equal(found, want) || ofKind(events, event.FileWrite) != nil {
		t.Errorf("got %q, want %q and no word of the guest's", found, want)
	}
	h.verify(session.ID().String()).is(t, 3)
}

// apt, pip, npm and git clones are examined where the gateway is tested.
func TestAwkwardButHonestWorkRaisesNoFinding(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.write("job/sub/uploaded", "text")
	h.shell(string(succeeds(os.ReadFile("testdata/honest.sh"))(t)), "--copy", filepath.Join(h.dir, "job")+":/job").is(t, 0)
	events := h.events("last")
	for _, e := range ofKind(events, event.Finding) {
		t.Errorf("%v", e.GetFinding())
	}
	for _, e := range ofKind(events, event.DiskChange) {
		if path := string(e.GetDiskChange().Path); path == "/tmp" || path == "/usr/bin/passwd" {
			t.Errorf("a sticky or setuid file that was only copied up is %v", e.GetDiskChange())
		}
	}
	coverage := h.only(event.SessionClose).GetSessionClose().GetCoverage()
	if changes := len(ofKind(events, event.DiskChange)); changes < 100 || !slices.Equal(coverage.Examined, []string{"files", "connections"}) {
		t.Errorf("%d changes were examined: %v", changes, coverage)
	}
	h.verify("last").is(t, 0)
}
