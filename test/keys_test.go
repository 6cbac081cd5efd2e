//go:build linux

package test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestAServerAndARunPickUpARotationAndTheirBackupsRestore(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("")
	client := s.as("acme")
	box := client.sandbox(t, nil)
	box.prints(t, "echo before", "before\n")
	s.write("old.pub", s.must("pubkey"))

	run := s.command("run", "--bundle", "run.zip", "--", "sh", "-c", "echo ready; cat")
	stdin, stdout := succeeds(run.StdinPipe())(t), succeeds(run.StdoutPipe())(t)
	noError(t, run.Start())
	succeeds(bufio.NewReader(stdout).ReadString('\n'))(t)

	s.must("backup", "live", "--with-key")
	s.write("new.pub", s.must("key", "prepare"))
	s.write("both.pub", s.must("key", "follow", s.write("rotation.txt", s.must("key", "rotate", "--prepared")), "--key", "old.pub"))

	noError(t, stdin.Close())
	succeeds(io.ReadAll(stdout))(t)
	noError(t, run.Wait())
	s.must("verify", "run.zip", "--key", "new.pub")
	s.glassbox("verify", "run.zip", "--key", "old.pub").is(t, 1)
	box.prints(t, "echo after", "after\n")
	receipt := s.write("job.receipt", box.destroy(t).Receipt)
	s.must("verify", s.write("job.zip", string(box.bundle(t))), "--key", "new.pub", "--receipt", receipt)
	if served := succeeds(client.GetCheckpoint(t.Context(), &glassboxv1.GetCheckpointRequest{}))(t).PublicKeys; !slices.Equal(served, strings.Fields(s.must("pubkey"))) {
		t.Errorf("the server names the keys %q", served)
	}

	s.terminate()
	s.wait()
	s.must("backup", "stopped", "--with-key")
	noError(t, os.RemoveAll(s.data))

	// The log went on after this backup, so only the API's keys come back.
	s.glassbox("restore", "live").is(t, 1, "refusing to sign a fork", "--new-log")
	s.must("restore", "live", "--new-log")
	s.restart()
	if left := succeeds(s.client(client.secret).ListSessions(t.Context(), &glassboxv1.ListSessionsRequest{}))(t); len(left.Sessions) > 0 {
		t.Errorf("the new log's server lists %v", left.Sessions)
	}
	s.terminate()
	s.wait()
	noError(t, os.RemoveAll(s.data))
	reader := *s.host
	reader.env = append(slices.Clone(s.env), "GLASSBOX_DATA="+filepath.Join(s.dir, "live"))
	reader.must("bundle", box.id, "-o", "live.zip")
	s.glassbox("verify", "live.zip", "--key", "old.pub").is(t, 3)

	s.must("restore", "stopped")
	s.restart()
	box.apiClient = s.client(client.secret)
	if got := box.get(t); got.State != glassboxv1.State_STATE_CLOSED {
		t.Errorf("the restored session is %v", got.State)
	}
	s.must("verify", s.write("restored.zip", string(box.bundle(t))), "--key", "both.pub", "--receipt", receipt)
}

func (b backends) survivesARotation(t *testing.T) {
	s, h := b.site(t, "rotated"), newHost(t).scribe()
	s.enrol(h.host)
	s.central.daemon("ingest", "--config", s.config)
	h.serve(s.settings)
	recordOne := func() string {
		h.session("acme", 10)
		return succeeds(h.records.Last())(t).String()
	}
	arrives := func(session string) {
		await(t, "the session has arrived", func() bool {
			return s.ask("SELECT count() FROM $.events WHERE session = '"+session+"'") == fmt.Sprint(10)
		})
		awaitNoLag(h.host, s.config, "ship", "ingest", "store")
	}
	before := recordOne()
	arrives(before)

	across := succeeds(h.records.Create(t.Context(), "acme"))(t)
	noError(t, appendSteps(across, 10))
	succeeds(across.Receipt(t.Context()))(t)
	s.central.write("hosts.pub", h.must("pubkey")+h.must("key", "prepare"))
	h.must("key", "rotate", "--prepared")
	noError(t, closeStream(t.Context(), across))
	arrives(across.ID().String())
	if found := s.ask("SELECT count() FROM $.findings"); found != "0" {
		t.Errorf("findings after a prepared rotation: %s", found)
	}

	h.must("key", "rotate")
	unannounced := recordOne()
	await(t, "ingest names the unknown key", func() bool { return s.ask("SELECT DISTINCT reason FROM $.findings") == "unknown_signer" })
	s.central.write("hosts.pub", h.must("pubkey"))
	h.must("pipeline", "replay", "--config", s.config)
	arrives(unannounced)

	s.central.must("pipeline", "reconcile", "--config", s.config)
	for _, session := range []string{before, across.ID().String(), unannounced} {
		s.central.must("bundle", session, "--config", s.config, "-o", "job.zip")
		s.central.must("verify", "job.zip", "--key", "hosts.pub")
	}
}
