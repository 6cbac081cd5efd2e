//go:build linux

package test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// pull exports from a cursor until enough says so or the stream ends, and returns the last cursor.
func (c *apiClient) pull(t *testing.T, request *glassboxv1.ExportEventsRequest, enough func(hashes []string) bool) (hashes []string, cursor string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	request.Format = "json"
	stream := succeeds(c.ExportEvents(ctx, request))(t)
	defer stream.Close()
	for stream.Receive() {
		hashes = append(hashes, hashesOf(t, string(stream.Msg().Data))...)
		if cursor = stream.Msg().Cursor; cursor != "" && enough != nil && enough(hashes) {
			return hashes, cursor
		}
	}
	if stream.Err() != nil || cursor == "" {
		t.Fatalf("the export ended after %d events, at the cursor %q: %v", len(hashes), cursor, stream.Err())
	}
	return hashes, cursor
}

// checkExport pulls from s what h records. settle waits until s can read all that is recorded.
func checkExport(t *testing.T, s *server, h scribe, settle func(), foreignCursor string) {
	acme, globex := s.as("acme"), s.as("globex")
	// Each call is recorded too, so the tenant's own stream keeps growing.
	checkOwn := func(tenant string, got, want []string) {
		t.Helper()
		if missing, foreign := lacking(got, want), lacking(h.everything(tenant), got); len(missing)+len(foreign) > 0 {
			t.Errorf("%s's export lacks %d of %d events, and has %d that are not its own", tenant, len(missing), len(want), len(foreign))
		}
	}
	// More than one batch, so that there is a cursor in the middle.
	var sessions []string
	for range 3 {
		sessions = append(sessions, h.session("acme", 16_000)...)
	}
	others := h.session("globex", 10)
	settle()

	start, middle := acme.pull(t, &glassboxv1.ExportEventsRequest{}, func([]string) bool { return true })
	if len(start) == 0 || lacking(start, sessions) == nil {
		t.Errorf("the first cursor came after %d events, which is not in the middle", len(start))
	}
	rest, end := acme.pull(t, &glassboxv1.ExportEventsRequest{Cursor: middle}, nil)
	checkOwn("acme", slices.Concat(start, rest), sessions)
	if repeats := len(rest) - len(lacking(start, rest)); repeats > 0 {
		t.Errorf("%d events came again after their cursor", repeats)
	}
	theirs, _ := globex.pull(t, &glassboxv1.ExportEventsRequest{}, nil)
	checkOwn("globex", theirs, others)
	// A cursor is a place, and gives no right to what its first holder could read.
	theirs, _ = globex.pull(t, &glassboxv1.ExportEventsRequest{Cursor: middle}, nil)
	checkOwn("globex", theirs, nil)

	var later []string
	followed, _ := acme.pull(t, &glassboxv1.ExportEventsRequest{Cursor: end, Follow: true}, func(got []string) bool {
		if later == nil {
			h.session("globex", 10)
			later = h.session("acme", 10)
		}
		return lacking(got, later) == nil
	})
	checkOwn("acme", followed, later)

	for _, cursor := range []string{"nonsense", end + "!", foreignCursor} {
		fails(received(acme.ExportEvents(t.Context(), &glassboxv1.ExportEventsRequest{Cursor: cursor})))(t, "invalid_request", "cursor")
	}
	fails(received(acme.ExportEvents(t.Context(), &glassboxv1.ExportEventsRequest{Format: "xml"})))(t, "invalid_request", "xml", "ocsf")
}

func (b backends) exportsFromClickHouse(t *testing.T) {
	s, h := b.site(t, "pulled"), newHost(t).scribe()
	s.enrol(h.host)
	s.central.daemon("ingest", "--config", s.config)
	_, ledgerCursor := newHost(t).serve("").as("acme").pull(t, &glassboxv1.ExportEventsRequest{}, nil)
	checkExport(t, h.serve(s.settings), h, func() { awaitNoLag(h.host, s.config, "ship", "ingest", "store") }, ledgerCursor)
}

func TestPipelineIsNotNeededToPullEvents(t *testing.T) {
	t.Parallel()
	h := newHost(t).scribe()
	_, anotherHosts := newHost(t).serve("").as("acme").pull(t, &glassboxv1.ExportEventsRequest{}, nil)
	checkExport(t, h.serve(""), h, func() {}, anotherHosts)
}

func TestPipelineOfOneSinkIsFedByTheServer(t *testing.T) {
	t.Parallel()
	h := newHost(t).scribe()
	folder := filepath.Join(h.dir, "sink")
	h.session("acme", 100)
	s := h.serve("pipeline:\n" + fileSink(folder))
	h.session("acme", 100)
	awaitNoLag(h.host, s.config, "push")
	sameEvents(t, "the running server's sink", sunk(t, folder), h.everything("acme"))

	// A forwarder has taken the files away. What is recorded just before the end still arrives.
	s.terminate()
	s.wait()
	delivered := sunk(t, folder)
	for _, name := range sinkFiles(folder) {
		noError(t, os.Remove(name))
	}
	h.session("acme", 100)
	s.restart()
	s.as("acme").list(t, "")
	s.terminate()
	s.wait()
	sameEvents(t, "the restarted server's sink", sunk(t, folder), lacking(delivered, h.everything("acme")))
}
