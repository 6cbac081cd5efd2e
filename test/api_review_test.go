//go:build linux

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/testwitness"
	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

func (c *apiClient) review() glassboxv1connect.ReviewServiceClient {
	return glassboxv1connect.NewReviewServiceClient(c.http, c.url)
}

func (c *apiClient) overview(t *testing.T, id string) *glassboxv1.Overview {
	t.Helper()
	return succeeds(c.review().GetOverview(t.Context(), &glassboxv1.GetOverviewRequest{SessionId: id}))(t).Overview
}

func (c *apiClient) trust(t *testing.T, id string) *glassboxv1.Trust {
	t.Helper()
	return succeeds(c.review().VerifyRecord(t.Context(), &glassboxv1.VerifyRecordRequest{SessionId: id}))(t).Trust
}

// cards pages through the records one by one.
func (c *apiClient) cards(t *testing.T, query string) (all []*glassboxv1.RecordCard) {
	t.Helper()
	for request := (&glassboxv1.ListRecordsRequest{Query: query, PageSize: 1}); ; {
		page := succeeds(c.review().ListRecords(t.Context(), request))(t)
		if all, request.PageToken = append(all, page.Records...), page.NextPageToken; request.PageToken == "" {
			return all
		}
	}
}

// health has a line for each check: its name, state and message.
func (c *apiClient) health(t *testing.T) (text string) {
	t.Helper()
	for _, each := range succeeds(c.review().GetHealth(t.Context(), &glassboxv1.GetHealthRequest{}))(t).Checks {
		text += fmt.Sprintln(each.Name, each.State, each.Message)
	}
	if strings.Contains(text, "127.0.0.1") || strings.Contains(text, os.TempDir()) {
		t.Errorf("the operator's addresses are in\n%s", text)
	}
	return text
}

// indexable records a session that is long enough for an index, and has one command.
func (s scribe) indexable(tenant, command string) string {
	s.t.Helper()
	stream := succeeds(s.records.Create(s.t.Context(), tenant))(s.t)
	add := func(kind string, detail *glassboxv1.Detail) {
		noError(s.t, stream.Append(ledger.Entry{Kind: kind, Source: event.SourceAPI, Outcome: event.Success, Detail: succeeds(proto.Marshal(detail))(s.t)}))
	}
	add(event.CommandStart, &glassboxv1.Detail{Body: &glassboxv1.Detail_CommandStart{CommandStart: &glassboxv1.CommandStart{Command: 1, Argv: [][]byte{[]byte(command)}}}})
	noError(s.t, appendSteps(stream, 300))
	add(event.SessionClose, &glassboxv1.Detail{Body: &glassboxv1.Detail_SessionClose{SessionClose: &glassboxv1.SessionClose{}}})
	noError(s.t, closeStream(s.t.Context(), stream))
	return stream.ID().String()
}

func TestEveryErasureReachesWhatReviewKeeps(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("tenants: {brief: {retention: 1s}}")
	scribe := s.scribe()
	for tenant, erase := range map[string]func(c *apiClient, id string){
		"api": func(c *apiClient, id string) {
			s.through(c).must("erase", id, "--events", "0", "--reason", "asked", "--yes")
		},
		"command": func(*apiClient, string) { s.must("erase", "tenant:command", "--reason", "asked", "--yes") },
		"brief": func(*apiClient, string) {
			await(t, "retention has erased it", func() bool { return s.placesOf("mark-") == "" })
		},
	} {
		admin := s.as(tenant, "--role", "admin")
		s.must("hold", "set", "wait", "tenant:"+tenant, "--reason", "until it is indexed")
		id := scribe.indexable(tenant, "mark-command")
		shown := func() string { return fmt.Sprint(admin.overview(t, id), admin.cards(t, "")) }
		mentions(t, shown(), "mark-command")
		s.expectPlaces("mark-", "ledger review")
		s.must("hold", "end", "wait", "--tenant", tenant, "--reason", "indexed")
		erase(admin, id)
		s.expectPlaces("mark-", "")
		if got := shown(); strings.Contains(got, "mark-") {
			t.Errorf("%s is still shown\n%.3000s", tenant, got)
		}
		s.expectPlaces("mark-", "")
		if got := admin.trust(t, id); got.Verdict != "intact" || got.Erased == 0 {
			t.Errorf("%s: the verdict is %v", tenant, got)
		}
	}
}

func TestReviewKnowsWhatOnlyTheServerDoes(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("")
	b := s.as("acme").sandbox(t, nil)
	// The euro signs lie across the edges of the pieces.
	b.run(t, `python3 -c "print('€'*50000); [open('/f%d' % i, 'w') for i in range(256)]"; printf '\033[2J\377\n\nend' >&2`)
	text := func(request *glassboxv1.GetOutputTextRequest) (lines []string, absent string) {
		for request.SessionId = b.id; ; {
			got := succeeds(b.review().GetOutputText(t.Context(), request))(t)
			if lines, request.Offset = append(lines, got.Lines...), got.NextOffset; got.NextOffset >= got.Size {
				return lines, got.Absent
			}
		}
	}
	if got, _ := text(&glassboxv1.GetOutputTextRequest{Command: 1}); len(got) != 3 || strings.Join(got, "") != strings.Repeat("€", 50000) {
		t.Errorf("standard output came in %d lines, with %d escapes", len(got), strings.Count(strings.Join(got, ""), `\`))
	}
	if got, _ := text(&glassboxv1.GetOutputTextRequest{Command: 1, Stderr: true}); strings.Join(got, "|") != `\x1b[2J\xff||end` {
		t.Errorf("standard error is %q", got)
	}
	_, absent := text(&glassboxv1.GetOutputTextRequest{Command: 2})
	mentions(t, absent, "not kept")
	mentions(t, b.overview(t, b.id).Card.State, "running")

	b.destroy(t)
	await(t, "the index is made unasked", func() bool {
		return len(succeeds(filepath.Glob(filepath.Join(s.data, "review/v1", b.id, "*/index")))(t)) == 1
	})
	mentions(t, b.overview(t, b.id).Card.State+" "+b.trust(t, b.id).Verdict, "closed intact")
	s.must("erase", b.id, "--reason", "asked", "--yes")
	_, absent = text(&glassboxv1.GetOutputTextRequest{Command: 1})
	mentions(t, absent, "erased")
}

func TestReviewHoldsARecordToTheHostsWitnesses(t *testing.T) {
	t.Parallel()
	h, w := witnessedHost(t)
	s := h.serve(fmt.Sprintf("pipeline: {sinks: [{name: ours, tenants: [acme], file: {folder: %q}}, {name: theirs, tenants: [globex], file: {folder: %q}}]}",
		filepath.Join(h.dir, "ours"), filepath.Join(h.dir, "theirs")))
	c, scribe := s.as("acme"), h.scribe()
	if got := c.trust(t, scribe.indexable("acme", "true")); got.Verdict != "intact" || len(got.Vouchers) != 1 || got.Vouchers[0].Name != "auditor" {
		t.Errorf("the verdict is %v", got)
	}
	got := c.health(t)
	if mentions(t, got, "Checkpoint ok", "Quorum ok", "auditor ok", "Timestamps off", "Shipper off", "ClickHouse off", "Sink ours ok"); strings.Contains(got, "theirs") {
		t.Errorf("another tenant's sink is in\n%s", got)
	}
	w.Replace(testwitness.Down)
	if got := c.trust(t, scribe.indexable("acme", "true")); got.Verdict != "incomplete" || !strings.Contains(got.String(), "quorum") {
		t.Errorf("with the witness down, the verdict is %v", got)
	}
	await(t, "the witness is failing", func() bool { return strings.Contains(c.health(t), "auditor failing") })
}

// reviewsOtherHosts is part of TestPipeline. Ingest is not running.
func (s *site) reviewsOtherHosts(t *testing.T, here *server, lost lostHost) {
	c, other := here.as("acme"), newHost(t)
	own, elsewhere := here.scribe().indexable("acme", "own"), other.scribe()
	newest := elsewhere.indexable("acme", "mark-command")
	s.enrol(other)
	s.enrol(here.host)
	defer s.central.daemon("ingest", "--config", s.config).kill()
	other.must("pipeline", "ship", "--config", s.config, "--once")
	await(t, "both have arrived", func() bool { return s.ask("SELECT count() FROM $.events WHERE kind = 'session.close'") == "3" })
	await(t, "the newest can be read", func() bool {
		got, _ := c.review().VerifyRecord(t.Context(), &glassboxv1.VerifyRecordRequest{SessionId: newest})
		return got.GetTrust().GetVerdict() == "intact"
	})

	var listed []string
	for _, card := range c.cards(t, "") {
		listed = append(listed, card.SessionId)
		if whole := c.overview(t, card.SessionId).Card; !proto.Equal(card, whole) || card.State != "closed" {
			t.Errorf("listed as %v, and its overview has %v", card, whole)
		}
	}
	mentions(t, fmt.Sprint(listed), fmt.Sprint([]string{newest, own, lost.session}))
	mentions(t, fmt.Sprint(succeeds(c.review().GetActivity(t.Context(), &glassboxv1.GetActivityRequest{Buckets: 1}))(t).Sessions), "[3]")
	if got := c.trust(t, lost.session); got.Verdict != "intact" || fmt.Sprint(got.Keys) != fmt.Sprint(strings.Fields(lost.key)) {
		t.Errorf("the lost host's verdict is %v", got)
	}
	found := succeeds(c.review().SearchRows(t.Context(), &glassboxv1.SearchRowsRequest{Filter: &glassboxv1.EventFilter{Program: "uname"}}))(t)
	mentions(t, found.String(), lost.session, "uname")
	mentions(t, c.health(t), "Shipper ok", "ClickHouse ok", "Sinks off")
	if got := here.as("globex").cards(t, ""); len(got) > 0 {
		t.Errorf("another tenant has %v", got)
	}
	fails(here.as("globex").review().GetOverview(t.Context(), &glassboxv1.GetOverviewRequest{SessionId: newest}))(t, "not_found")

	here.expectPlaces("mark-", "")
	other.must("erase", newest, "--reason", "asked", "--yes")
	other.must("pipeline", "ship", "--config", s.config, "--once")
	await(t, "the erasure is shown", func() bool { return !strings.Contains(fmt.Sprint(c.overview(t, newest), c.cards(t, "")), "mark-") })
}
