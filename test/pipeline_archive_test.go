//go:build linux

package test

import (
	"encoding/hex"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// searchHashes pages through a search in small steps.
func (c *apiClient) searchHashes(t *testing.T, filter *glassboxv1.EventFilter) (hashes []string) {
	t.Helper()
	for request := (&glassboxv1.SearchEventsRequest{Filter: filter, PageSize: 7}); ; {
		page := succeeds(c.SearchEvents(t.Context(), request))(t)
		for _, e := range page.Events {
			hashes = append(hashes, hex.EncodeToString(e.Hash))
		}
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return hashes
		}
	}
}

type knownSearch struct {
	filter *glassboxv1.EventFilter
	flags  []string
	// answer is what `search` printed from the ledger.
	answer string
}

// lostHost is what an auditor has kept of a host that is gone.
type lostHost struct {
	session, key, receipt string
	events                []*glassboxv1.Event
	searches              []knownSearch
}

// loseHost runs a session while Kafka is down, lets it arrive, and deletes its host.
func (s *site) loseHost(t *testing.T) (lost lostHost) {
	s.kafka.Kill()
	first := newHost(t).serve(s.settings)
	box := first.as("acme").sandbox(t, nil)
	succeeds(box.write(t, "/data/given", []byte("given")))(t)
	box.prints(t, "uname; cat /data/given >/data/copy; uname", "Linux\nLinux\n")
	lost.session, lost.receipt, lost.key = box.id, box.destroy(t).Receipt, first.must("pubkey")
	lost.events = box.list(t, box.id)

	s.enrol(first.host)
	ingest := s.central.daemon("ingest", "--config", s.config)
	noError(t, s.kafka.Restart())
	await(t, "the session has arrived", func() bool {
		return s.ask("SELECT count() FROM $.events WHERE session = '"+box.id+"'") == fmt.Sprint(len(lost.events))
	})
	first.terminate()
	if code := first.wait(); code != 0 {
		t.Errorf("the first server's exit code is %d", code)
	}
	awaitNoLag(first.host, s.config, "ship", "ingest", "store")
	ingest.kill()

	for filter, flags := range map[*glassboxv1.EventFilter][]string{
		{Program: "uname"}: {"--program", "uname"},
		{Path: "/data"}:    {"--path", "/data"},
		{Kinds: []string{"process", "command", "session"}}: {"--kind", "process,command,session"},
		{Outcome: "success"}: {"--outcome", "success"},
	} {
		flags = append([]string{"search", "--tenant", "acme", "--format", "json"}, flags...)
		lost.searches = append(lost.searches, knownSearch{filter, flags, first.must(flags...)})
	}
	noError(t, os.RemoveAll(first.data))
	return lost
}

func (b backends) outlivesItsHost(t *testing.T) {
	s := b.site(t, "lost")
	lost := s.loseHost(t)
	second := newHost(t).serve(s.settings)
	owner, stranger := sandbox{second.as("acme"), lost.session}, second.as("globex")
	list, download := &glassboxv1.ListEventsRequest{SessionId: lost.session}, &glassboxv1.DownloadBundleRequest{SessionId: lost.session}

	t.Run("searches answer as the ledger did", func(t *testing.T) {
		for _, known := range lost.searches {
			if got, want := owner.searchHashes(t, known.filter), hashesOf(t, known.answer); len(want) == 0 || !slices.Equal(got, want) {
				t.Errorf("{%v} found %q, want %q", known.filter, got, want)
			}
			if got := second.glassbox(append(known.flags, "--config", s.config)...); got.code != 0 || got.stdout != known.answer {
				t.Errorf("%q: exit %d\n%.2000s%s\nwant\n%.2000s", known.flags, got.code, got.stdout, got.stderr, known.answer)
			}
		}
		if got := owner.searchHashes(t, &glassboxv1.EventFilter{Program: "name"}); got != nil {
			t.Errorf("part of a name found %q", got)
		}
	})

	t.Run("its events are listed, with their host", func(t *testing.T) {
		if got := owner.list(t, lost.session); !slices.EqualFunc(got, lost.events, func(got, want *glassboxv1.Event) bool {
			want.Host, _, _ = strings.Cut(lost.key, "+")
			return proto.Equal(got, want)
		}) {
			t.Errorf("listed %d events, unlike the host's %d", len(got), len(lost.events))
		}
	})

	t.Run("its bundle verifies with the lost host's key and receipt", func(t *testing.T) {
		key, receipt := second.write("lost.pub", lost.key), second.write("receipt", lost.receipt)
		second.write("api.zip", string(owner.bundle(t)))
		if got := second.glassbox("bundle", lost.session, "--config", s.config, "-o", "command.zip"); got.code != 0 {
			t.Errorf("bundle: %+v", got)
		}
		for _, bundle := range []string{"api.zip", "command.zip"} {
			if got := second.glassbox("verify", bundle, "--key", key, "--receipt", receipt); got.code != 0 {
				t.Errorf("%s: %+v", bundle, got)
			}
		}
		if got := second.verifyBundle(owner.bundle(t), ""); got.code != 1 {
			t.Errorf("with the key of the server that gave it: %+v", got)
		}
	})

	t.Run("it is reviewed beside this host's own", func(t *testing.T) { s.reviewsOtherHosts(t, second, lost) })

	t.Run("another tenant sees none of it", func(t *testing.T) {
		for _, known := range lost.searches {
			if got := stranger.searchHashes(t, known.filter); got != nil {
				t.Errorf("{%v} found %q", known.filter, got)
			}
		}
		fails(stranger.ListEvents(t.Context(), list))(t, "not_found")
		fails(received(stranger.FollowEvents(t.Context(), &glassboxv1.FollowEventsRequest{SessionId: lost.session})))(t, "not_found")
		fails(received(stranger.DownloadBundle(t.Context(), download)))(t, "not_found")
	})

	t.Run("an outage does not pass for no match", func(t *testing.T) {
		// No later test needs it.
		b.clickHouse.Kill()
		fails(owner.SearchEvents(t.Context(), &glassboxv1.SearchEventsRequest{Filter: lost.searches[0].filter}))(t, "archive_unavailable")
		fails(owner.ListEvents(t.Context(), list))(t, "archive_unavailable")
		fails(owner.review().ListRecords(t.Context(), &glassboxv1.ListRecordsRequest{}))(t, "archive_unavailable")
		fails(owner.review().GetOverview(t.Context(), &glassboxv1.GetOverviewRequest{SessionId: lost.session}))(t, "archive_unavailable")
		mentions(t, owner.health(t), "ClickHouse failing")
		fails(received(owner.DownloadBundle(t.Context(), download)))(t, "archive_unavailable")
		fails(received(owner.ExportEvents(t.Context(), &glassboxv1.ExportEventsRequest{})))(t, "archive_unavailable")
		if got := second.glassbox(append(lost.searches[0].flags, "--config", s.config)...); got.code == 0 || !strings.Contains(got.stderr, "ClickHouse") {
			t.Errorf("search: %+v", got)
		}
	})
}
