//go:build linux

package test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/testworld"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

func (c *apiClient) snapshots() glassboxv1connect.SnapshotServiceClient {
	return glassboxv1connect.NewSnapshotServiceClient(c.http, c.url)
}

func (b sandbox) trySnapshot(t *testing.T) (*glassboxv1.CreateSnapshotResponse, error) {
	return b.snapshots().CreateSnapshot(t.Context(), &glassboxv1.CreateSnapshotRequest{SessionId: b.id})
}

func (c *apiClient) tryFork(t *testing.T, from *glassboxv1.Snapshot) (*glassboxv1.CreateSessionResponse, error) {
	return c.CreateSession(t.Context(), &glassboxv1.CreateSessionRequest{Snapshot: from.Id})
}

func (s *server) snapshotFile(of *glassboxv1.Snapshot, part string) string {
	return filepath.Join(s.data, "snapshots", of.Tenant, of.SessionId+"."+of.Id, part)
}

// guestMemory is the inode of the file that a session's VMM maps as its guest's RAM.
func guestMemory(t *testing.T, b sandbox) uint64 {
	t.Helper()
	var largest syscall.Stat_t
	for _, path := range succeeds(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", b.vm(t).HostPid)))(t) {
		var info syscall.Stat_t
		if name, _ := os.Readlink(path); strings.HasPrefix(name, "/memfd:") && syscall.Stat(path, &info) == nil && info.Size > largest.Size {
			largest = info
		}
	}
	if largest.Ino == 0 {
		t.Fatal("the VMM has no file of memory")
	}
	return largest.Ino
}

func TestForksBeginAsTheirSnapshotAndProveTheirDescent(t *testing.T) {
	t.Parallel()
	h, w := newWorld(t)
	s := h.serveWorld(w, &glassboxv1.Policy{Network: allowing(w.Allow(testworld.APIHost))}, "")
	secret := func(value string) []*glassboxv1.Secret {
		return []*glassboxv1.Secret{{Name: "API_TOKEN", Value: value, Hosts: []string{testworld.APIHost}}}
	}
	client := s.as("acme")
	parent := client.sandbox(t, &glassboxv1.CreateSessionRequest{Secrets: secret(apiToken), Environment: map[string]string{"PLAIN": "parent's", "OTHER": "parent's"}})
	// The waiter has a file open from before the snapshot, and writes to it after.
	parent.does(t, `mkdir /work; echo unencrypted-$((6*7)) >/work/file; echo gone >/doomed; rm /etc/debian_version; printf %s "$API_TOKEN" >/dev/shm/placeholder
		mkfifo /dev/shm/go; (exec 3>/open; echo before >&3; read word </dev/shm/go; echo $word >&3; touch /dev/shm/done) >/dev/null 2>&1 &
		until [ -s /open ]; do sleep 0.1; done`)
	wake := func(word string) string {
		return "echo " + word + " >/dev/shm/go; until [ -e /dev/shm/done ]; do sleep 0.1; done; cat /open"
	}
	const identity = `hostname; head -c 16 /dev/urandom | base64; sha256sum </etc/glassbox/authorities.pem; getent hosts $(hostname) >/dev/null`
	taken := succeeds(parent.trySnapshot(t))(t)
	snapshot := taken.Snapshot
	if got := parent.get(t); got.State != glassboxv1.State_STATE_RUNNING || taken.Message != "" {
		t.Fatalf("after its snapshot: {%v} %s", got, taken.Message)
	}
	for _, part := range []string{"memory", "disk", "notes", "manifest"} {
		if content := succeeds(os.ReadFile(s.snapshotFile(snapshot, part)))(t); bytes.Contains(content, []byte("unencrypted-42")) || bytes.Contains(content, []byte("parent's")) {
			t.Errorf("%s is not encrypted", part)
		}
	}
	parent.prints(t, "echo later >/later; "+wake("parent"), "before\nparent\n")
	parent.does(t, `curl -fsS -H "Authorization: Bearer $API_TOKEN" `+w.URL(testworld.APIHost)+"/parent")
	if got := arrived(t, w, "/parent").Header.Get("Authorization"); got != "Bearer "+apiToken {
		t.Errorf("the parent sent %q", got)
	}
	identities := strings.Split(parent.does(t, identity).stdout, "\n")[:3]
	s.endsVerified(t, parent)
	if changes := s.must("diff", parent.id); strings.Count(changes, "/work/file") != 1 || !strings.Contains(changes, "/later") {
		t.Errorf("the parent's changes:\n%s", changes)
	}
	scans := ofKind(s.events(parent.id), event.DiskScan)
	if len(scans) != 2 || scans[0].GetDiskScan().Occasion != "snapshot" || scans[0].GetDiskScan().Created != 4 {
		t.Errorf("the parent's disk was read as %v", scans)
	}

	// The snapshot outlasts its session and the server.
	s.kill()
	s.restart()
	client = s.client(client.secret)
	parent.apiClient = client
	first := client.sandbox(t, &glassboxv1.CreateSessionRequest{Snapshot: snapshot.Id, Environment: map[string]string{"OTHER": "own"}})
	second := client.sandbox(t, &glassboxv1.CreateSessionRequest{Snapshot: snapshot.Id, Secrets: secret("the-fork's-own-token")})
	if guestMemory(t, first) != guestMemory(t, second) {
		t.Error("two forks do not share their snapshot's memory")
	}
	for _, b := range []sandbox{first, second} {
		identities = append(identities, strings.Split(b.does(t, identity).stdout, "\n")[:3]...)
		b.prints(t, "cat /work/file; test ! -e /later && "+wake(b.id), "unencrypted-42\nbefore\n"+b.id+"\n")
		b.does(t, `curl -fsS -H "Authorization: $(cat /dev/shm/placeholder)" -H "Own: $API_TOKEN" `+w.URL(testworld.APIHost)+"/"+b.id)
		if got := arrived(t, w, "/"+b.id).Header; got.Get("Authorization") == "" || strings.Contains(fmt.Sprint(got), apiToken) || (got.Get("Own") == "the-fork's-own-token") != (b == second) {
			t.Errorf("a fork sent %q", got)
		}
	}
	if slices.Sort(identities); len(slices.Compact(slices.Clone(identities))) != 9 {
		t.Errorf("hostnames, random bytes and authorities repeat: %q", identities)
	}
	first.prints(t, "echo $PLAIN $OTHER; mv /work /moved; rm /doomed", "parent's own\n")
	second.destroy(t)

	// A fork of a fork, as the manual has it.
	cli := first.cli(t)
	grandchild := sandbox{client, strings.TrimSpace(cli.must("session", "fork", first.id))}
	grandchild.prints(t, "cat /moved/file; echo $OTHER", "unencrypted-42\nown\n")
	if forks := strings.Fields(cli.must("session", "list", "--all", "--quiet", "--parent", parent.id)); !slices.Equal(forks, []string{second.id, first.id}) {
		t.Errorf("the parent's forks are %q", forks)
	}
	if forks := client.overview(t, parent.id).ForkSessionIds; !slices.Equal(forks, []string{first.id, second.id}) {
		t.Errorf("the parent's overview has the forks %q", forks)
	}
	if listed, shown := cli.must("snapshot", "list", "--quiet"), cli.must("session", "show", grandchild.id); listed != snapshot.Id+"\n" || !strings.Contains(shown, first.id) {
		t.Errorf("the snapshots are %q, and the fork is\n%s", listed, shown)
	}
	s.endsVerified(t, grandchild)
	s.endsVerified(t, first)

	events := s.events(first.id)
	origin := events[0].GetSessionOpen().GetParent()
	if origin.GetSessionId() != parent.id || !bytes.Equal(origin.GetSnapshotSha256(), snapshot.Sha256) || origin.GetEvents() != snapshot.Event+1 || len(origin.GetHead()) != 32 {
		t.Errorf("the first event has {%v}, of the snapshot {%v}", origin, snapshot)
	}
	if commands := ofKind(events, event.CommandStart); commands[0].GetCommandStart().Command != 2 || origin.GetCommands() != 1 {
		t.Errorf("the fork's first command is {%v}", commands[0])
	}
	if changed := slices.Compact(slices.Sorted(slices.Values(diskChanges(events)))); !slices.Equal(changed, []string{"/doomed", "/moved", "/moved/file", "/open", "/work", "/work/file"}) {
		t.Errorf("the fork's changes are %q", changed)
	}
	if coverage := events[len(events)-1].GetSessionClose().GetCoverage(); !slices.Equal(coverage.Examined, []string{"files", "connections"}) {
		t.Errorf("coverage: %v", coverage)
	}
	proves := func() {
		t.Helper()
		bundle := filepath.Join(s.dir, "descent.zip")
		cli.must("bundle", grandchild.id, "--with-ancestors", "-o", bundle)
		if verdict := s.must("verify", bundle, "--key", s.write("host.pub", s.must("pubkey"))); !strings.Contains(verdict, "ancestors 2 proved") {
			t.Errorf("the verdict:\n%s", verdict)
		}
	}
	proves()

	// An erasure reaches the snapshot, and the descent can still be proved.
	s.must("erase", parent.id, "--reason", "asked", "--yes")
	fails(client.tryFork(t, snapshot))(t, "not_found")
	s.keepsNothingSaved(t)
	if left, _ := filepath.Glob(filepath.Join(s.data, "snapshots", "*", "*")); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
	proves()
}

func TestSnapshotsAreBoundedCheckedAndExpire(t *testing.T) {
	t.Parallel()
	const bounds = "capacity: {sessions: 1}\ntenant_defaults: {max_snapshots: 2, max_snapshot_lifetime: 1h}\n"
	s := newHost(t).serve(bounds + "policy: {allow_snapshots_with_secrets: true, files: {writable: [/a, /b]}}")
	client := s.as("acme")
	b := client.sandbox(t, &glassboxv1.CreateSessionRequest{
		Secrets: []*glassboxv1.Secret{{Name: "API_TOKEN", Value: apiToken}},
		Policy:  &glassboxv1.Policy{AllowSnapshotsWithSecrets: true, Files: &glassboxv1.FilePolicy{Writable: []string{"/a"}}},
	})
	running := b.start(t, "echo started; sleep 300", nil)
	fails(b.trySnapshot(t))(t, "session_busy")
	succeeds(b.KillExecution(t.Context(), &glassboxv1.KillExecutionRequest{ExecutionId: running}))(t)
	fails(client.snapshots().CreateSnapshot(t.Context(), &glassboxv1.CreateSnapshotRequest{SessionId: b.id, Lifetime: inSeconds(3601)}))(t, "tenant_quota")
	clean := succeeds(b.trySnapshot(t))(t).Snapshot
	b.does(t, "true", &glassboxv1.Injection{Name: "API_TOKEN"})
	tainted := succeeds(b.trySnapshot(t))(t).Snapshot
	fails(b.trySnapshot(t))(t, "tenant_quota", "max_snapshots")
	fails(b.tryPause(t))(t, "cannot_pause", "injected")
	b.destroy(t)

	stranger := s.as("other")
	fails(stranger.tryFork(t, clean))(t, "not_found")
	fails(stranger.snapshots().GetSnapshot(t.Context(), &glassboxv1.GetSnapshotRequest{SnapshotId: clean.Id}))(t, "not_found")
	fails(stranger.snapshots().DeleteSnapshot(t.Context(), &glassboxv1.DeleteSnapshotRequest{SnapshotId: clean.Id}))(t, "not_found")
	fails(client.CreateSession(t.Context(), &glassboxv1.CreateSessionRequest{Snapshot: clean.Id, Limits: &glassboxv1.Limits{MemoryBytes: 1 << 30}}))(t, "invalid_request", "its snapshot's")
	for _, part := range []string{"manifest", "notes", "disk", "memory"} {
		path := s.snapshotFile(clean, part)
		flip := func() {
			file := succeeds(os.OpenFile(path, os.O_RDWR, 0))(t)
			defer file.Close()
			// A manifest ends with the release's name, and then the number of its event.
			one, at := make([]byte, 1), succeeds(file.Stat())(t).Size()-5
			succeeds(file.ReadAt(one, at))(t)
			succeeds(file.WriteAt([]byte{one[0] ^ 1}, at))(t)
		}
		flip()
		fails(client.tryFork(t, clean))(t, "cannot_fork", part+" was altered on disk")
		flip()
	}

	// The operator has since forbidden what the parent was allowed.
	s.kill()
	s.write("server.yaml", bounds+"drain_timeout: 0s\npolicy: {files: {writable: [/b]}}")
	halfMade := s.snapshotFile(&glassboxv1.Snapshot{Tenant: "acme", SessionId: b.id, Id: unknownSession}, "")
	succeeds(0, os.Mkdir(halfMade, 0o700))(t)
	s.restart()
	client = s.client(client.secret)
	fails(client.tryFork(t, clean))(t, "policy_denied", "files.writable")
	fails(client.CreateSession(t.Context(), &glassboxv1.CreateSessionRequest{Snapshot: tainted.Id, Policy: &glassboxv1.Policy{}}))(t, "policy_denied", "injected secret")
	b = client.sandbox(t, &glassboxv1.CreateSessionRequest{Snapshot: clean.Id, Policy: &glassboxv1.Policy{}, Secrets: []*glassboxv1.Secret{{Name: "API_TOKEN", Value: apiToken}}})
	if writable := b.get(t).Policy.GetFiles().GetWritable(); !slices.Equal(writable, []string{"/b"}) {
		t.Errorf("the fork may write to %q", writable)
	}
	b.cli(t).must("snapshot", "delete", clean.Id)
	b.cli(t).must("snapshot", "delete", tainted.Id)

	// A paused session stays paused.
	succeeds(b.tryPause(t))(t)
	brief := succeeds(client.snapshots().CreateSnapshot(t.Context(), &glassboxv1.CreateSnapshotRequest{SessionId: b.id, Lifetime: inSeconds(1)}))(t).Snapshot
	if got := b.get(t); got.State != glassboxv1.State_STATE_PAUSED {
		t.Errorf("after its snapshot: %v", got)
	}
	eventually(t, "no snapshot is left", func() bool {
		left, _ := filepath.Glob(filepath.Join(s.data, "snapshots", "*", "*"))
		return len(left) == 0
	})
	fails(client.tryFork(t, brief))(t, "not_found")
	b.does(t, "true", &glassboxv1.Injection{Name: "API_TOKEN"})
	fails(b.trySnapshot(t))(t, "policy_denied", "allow_snapshots_with_secrets")
	s.endsVerified(t, b)
	s.keepsNothingSaved(t)
}
