//go:build linux

package test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// withVolumes starts a session, with each volume as for --volume.
func (h *host) withVolumes(volumes ...string) string {
	h.t.Helper()
	arguments := []string{"session", "create"}
	for _, volume := range volumes {
		arguments = append(arguments, "--volume", volume)
	}
	return strings.TrimSpace(h.must(arguments...))
}

func (h *host) scriptIn(session, script string) string {
	h.t.Helper()
	return h.must("exec", session, "--", "sh", "-ec", script)
}

// logIs checks a volume's log, each entry written as "SESSION CHANGE PATH" or "SESSION doubt".
func (h *host) logIs(volume, path string, want ...string) {
	h.t.Helper()
	var got []string
	shown := h.glassbox("volume", "log", volume, path, "--format", "json")
	for line := range strings.Lines(shown.stdout) {
		var entry glassboxv1.GetVolumeLogResponse
		succeeds(0, protojson.Unmarshal([]byte(line), &entry))(h.t)
		if entry.Doubt != "" {
			got = append(got, entry.SessionId+" doubt")
		} else {
			got = append(got, fmt.Sprintf("%s %s %s", entry.SessionId, entry.Change.Change, entry.Change.VolumePath))
		}
	}
	doubted := slices.ContainsFunc(want, func(entry string) bool { return strings.HasSuffix(entry, " doubt") })
	if !slices.Equal(got, want) || doubted != (shown.code != 0) {
		h.t.Errorf("the log of %s %s is\n%s\nwant\n%s\nexit %d: %s", volume, path, strings.Join(got, "\n"), strings.Join(want, "\n"), shown.code, shown.stderr)
	}
}

// closesClean destroys a session, whose files must have been examined without a finding.
func (h *host) closesClean(session string) {
	h.t.Helper()
	h.must("session", "destroy", session)
	events := h.events(session)
	coverage := events[len(events)-1].GetSessionClose().GetCoverage()
	if findings := ofKind(events, event.Finding); len(findings) > 0 || !slices.Contains(coverage.GetExamined(), "files") {
		h.t.Errorf("%d findings, and the coverage %v", len(findings), coverage)
		for _, finding := range findings {
			h.t.Log(finding.GetFinding())
		}
	}
}

func TestAVolumeOutlivesItsSessionsAndKnowsWhichWroteWhat(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("")
	c := s.cliAs("acme", "--role", "admin")
	c.must("volume", "create", "notes", "--size", "32M")
	c.must("volume", "create", "spare", "--size", "16M")

	first := c.withVolumes("spare:/spare:ro", "notes:/srv/notes")
	c.must("cp", c.write("upload", "uploaded\n"), first+":/srv/notes/upload")
	c.scriptIn(first, `cd /srv/notes; test "$(ls -A)" = upload; mkdir old; echo one >old/a; echo gone >b; echo x >twin; ln twin other; ln -s old link
if head -c 40M /dev/zero >big; then exit 1; fi; rm big`)
	c.glassbox("session", "create", "--volume", "notes:/n:ro").is(t, 1, "volume_busy", first)
	c.glassbox("session", "create", "--volume", "spare:/n").is(t, 1, "volume_busy")
	c.glassbox("volume", "delete", "notes").is(t, 1, "volume_busy")
	c.glassbox("session", "pause", first).is(t, 1, "cannot_pause", "volume")
	c.logIs("notes", "", first+" doubt")
	c.closesClean(first)
	s.verify(first).is(t, 0)
	digest := sha256.Sum256([]byte("one\n"))
	if diff := c.must("diff", first); !strings.Contains(diff, fmt.Sprintf("%x  /srv/notes/old/a", digest[:6])) || !strings.Contains(diff, "volume notes: 7 created") {
		t.Errorf("the diff is\n%s", diff)
	}
	if !slices.ContainsFunc(ofKind(s.events(first), event.FileWrite), func(e recorded) bool { return string(e.GetFile().GetFile().GetPath()) == "/srv/notes/b" }) {
		t.Error("the guest's kernel reported no write to the volume")
	}

	// Elsewhere, and in ways that the guest reports under other names than the host.
	second := c.withVolumes("notes:/data")
	c.scriptIn(second, `cd /data; test "$(cat link/a upload)" = "one
uploaded"; mv old new; rm b; echo y >twin; chmod 600 upload`)
	if got := c.must("cp", second+":/data/new/a", "fetched"); string(succeeds(os.ReadFile(filepath.Join(c.dir, "fetched")))(t)) != "one\n" {
		t.Errorf("the download is wrong: %s", got)
	}
	c.closesClean(second)
	c.logIs("notes", "old", second+" deleted /old", second+" deleted /old/a", first+" created /old", first+" created /old/a")
	c.logIs("notes", "/other", second+" changed /other", first+" created /other")
	c.logIs("notes", "link", first+" created /link")
	if opened := s.events(second)[0].GetSessionOpen().GetVolumes(); len(opened) != 1 || opened[0].Name != "notes" || opened[0].LastWriterSessionId != first {
		t.Errorf("the first event has the volumes %v", opened)
	}

	// The readers' VMMs hold the disk for reading alone, and the writer dies with the server.
	readers := []string{c.withVolumes("notes:/data:ro"), c.withVolumes("notes:/data:ro", "spare:/spare")}
	for _, reader := range readers {
		c.glassbox("exec", reader, "--", "sh", "-c", "cat /data/new/a; touch /data/x").is(t, 1, "Read-only").prints(t, "one\n")
		s.cannotWrite(reader, "notes")
	}
	crashed := readers[1]
	c.scriptIn(crashed, "echo kept >/spare/synced; sync /spare/synced")
	s.kill()
	s.restart()
	c = s.cliAs("acme", "--role", "admin")
	last := c.withVolumes("spare:/srv/spare", "notes:/notes")
	c.scriptIn(last, `test "$(cat /srv/spare/synced)" = kept; mv /srv /moved; echo >/moved/spare/later`)
	c.must("session", "destroy", last)
	if findings := ofKind(s.events(last), event.Finding); len(findings) > 0 {
		t.Errorf("moving a volume's place gave the finding %v", findings[0].GetFinding())
	}
	c.logIs("spare", "", last+" created /later", crashed+" created /synced")

	c.glassbox("session", "create", "--volume", "notes:/bin/notes").is(t, 1, "invalid_request", "symbolic link")
	c.must("erase", second, "--reason", "asked", "--yes")
	c.logIs("notes", "other", second+" doubt", first+" created /other")
	c.must("volume", "delete", "notes")

	// What is written to a volume that is then lost cannot be read, and the record says so.
	bereft := c.withVolumes("spare:/spare")
	succeeds(0, os.RemoveAll(filepath.Join(s.data, "volumes/acme")))(t)
	c.must("session", "destroy", bereft)
	if gaps := ofKind(s.events(bereft), event.Gap); len(gaps) != 1 || !strings.Contains(gaps[0].GetGap().GetMessage(), "volume spare") {
		t.Errorf("losing a volume left the gaps %v", gaps)
	}
}

// cannotWrite checks what the host lets a session's VMM do with a volume.
func (s *server) cannotWrite(session, volume string) {
	t := s.t
	t.Helper()
	disk := succeeds(filepath.Glob(filepath.Join(s.data, "volumes/acme", volume+"@*/disk.ext4")))(t)[0]
	want := succeeds(os.Stat(disk))(t)
	var pid uint32
	eventually(t, "the VM's start is recorded", func() bool {
		for _, started := range ofKind(s.events(session), event.VMStart) {
			pid = started.GetVmStart().GetHostPid()
		}
		return pid != 0
	})
	held := 0
	for _, fd := range succeeds(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)))(t) {
		if file, err := os.Stat(fd); err == nil && os.SameFile(file, want) {
			// A descriptor's link has the permissions of its access.
			if held++; succeeds(os.Lstat(fd))(t).Mode()&0o200 != 0 {
				t.Errorf("%s is open for writing", fd)
			}
		}
	}
	if held == 0 || want.Mode()&0o222 != 0 {
		t.Errorf("the VMM holds the disk %d times, and its mode is %v", held, want.Mode())
	}
}

func TestVolumesKeepToTheirTenantQuotaHoldsAndExpiry(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("tenants: {acme: {max_volume_bytes: 48Mi}}")
	c, other := s.cliAs("acme", "--role", "admin"), s.cliAs("other")
	c.must("volume", "create", "kept", "--size", "32M", "--expire-after", "24h")
	for _, refused := range [][]string{
		{"volume_exists", "volume", "create", "kept", "--size", "16M"},
		{"max_volume_bytes", "volume", "create", "more", "--size", "17M"},
		{"choose from 16MiB", "volume", "create", "tiny", "--size", "1M"},
		{"use up to 63", "volume", "create", "../other/x"},
		{"not_found", "session", "create", "--volume", "none:/data"},
		{"folder of its own", "session", "create", "--volume", "kept:/"},
		{"folder of its own", "session", "create", "--volume", "kept:/data/../proc/x"},
		{"given twice", "session", "create", "--volume", "kept:/a", "--volume", "kept:/b"},
		{"cannot be paused", "session", "create", "--volume", "kept:/a", "--pause-after-idle", "1m"},
	} {
		c.glassbox(refused[1:]...).is(t, 1, refused[0])
	}
	other.glassbox("session", "create", "--volume", "kept:/data").is(t, 1, "not_found")
	other.must("volume", "create", "kept", "--size", "16M")
	mentions(t, strings.Join(strings.Fields(c.must("df")), " "), "templates 0 0B of 20GiB", "volumes 1 32MiB of 48MiB")

	c.must("volume", "create", "brief", "--size", "16M", "--expire-after", "1h")
	for _, claim := range succeeds(filepath.Glob(filepath.Join(s.data, "volumes/*/*/claim")))(t) {
		used := succeeds(os.Stat(claim))(t).ModTime().Add(-inSeconds(7200).AsDuration())
		succeeds(0, os.Chtimes(claim, used, used))(t)
	}
	s.kill()
	s.restart()
	c, other = s.cliAs("acme", "--role", "admin"), s.cliAs("other")
	eventually(t, "the volume expires", func() bool { return !strings.Contains(c.must("volume", "list"), "brief") })

	c.must("hold", "set", "case", "tenant:acme", "--reason", "asked")
	c.glassbox("volume", "delete", "kept").is(t, 1, "legal_hold")
	c.must("hold", "end", "case", "--reason", "over")
	c.must("volume", "show", "kept")
	c.must("erase", "tenant:acme", "--reason", "asked", "--yes")
	if left := succeeds(os.ReadDir(filepath.Join(s.data, "volumes/acme")))(t); len(left) > 0 {
		t.Errorf("erasing the tenant left %v", left)
	}
	other.must("volume", "show", "kept")
}
