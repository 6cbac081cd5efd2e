//go:build linux

package test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// oddTenant would end a string in SQL, however its quotes were escaped.
const oddTenant = `o\'--+%27`

// acmeSees is each query's answer for the tenant acme. A "*" stands for one column's text.
var acmeSees = map[string]string{
	"$tenant": "acme; " + oddTenant,

	"activity: Totals":          "2|2|2|20|10",
	"activity: Sessions opened": "acme|2",
	"activity: Events":          "api|6; disk|2; gateway|8; guest-kernel|4",
	"activity: Programs":        "(erased)|1|1; /bin/six|1|1",
	"activity: Destinations":    "(erased)|1|1; six.example|1|1",
	"activity: Sessions":        "acme|E|*|10|2|1; acme|A|*|10|2|1",
	"activity: Commands":        "acme|E|1|(erased); acme|A|1|six a\ufffdb\ufffdc\ufffdd",

	"denials: Totals":        "4|2|1",
	"denials: Denials":       "net.connection|2; package.download|2",
	"denials: Failed logins": "acme|1",
	"denials: Rules":         "(erased)|net.connection|1|1; (erased)|package.download|1|1; network.allow|net.connection|1|1; packages.deny[0]|package.download|1|1",
	"denials: Targets":       "(erased)|2|1; bad-six|1|1; six.invalid|1|1",
	"denials: Latest denials": "acme|E|7|package.download|(erased)|; acme|E|4|net.connection|(erased)|; " +
		"acme|A|7|package.download|bad-six|packages.deny[0]; acme|A|4|net.connection|six.invalid|network.allow",

	"installs: Totals":                       "2|2|2|2",
	"installs: Installs":                     "(erased)|1; pip|1",
	"installs: Packages":                     "(erased)|||1; pip|six|1.0|1",
	"installs: Latest installs":              "acme|E|6|(erased)|||; acme|A|6|pip|six|1.0|abcd",
	"installs: Refused and failed downloads": "acme|E|7|(erased)|||denied|; acme|A|7|pip|bad-six|1.0|denied|packages.deny[0]",

	"findings: In sessions":       "2|2|2",
	"findings: In the pipeline":   "0",
	"findings: Findings and gaps": "(erased)|2; records_lost|1; unreported_file|1",
	"findings: Latest findings and gaps": "acme|E|9|gap|(erased)|api|; acme|E|8|finding|(erased)|disk|; " +
		"acme|A|9|gap|records_lost|api|; acme|A|8|finding|unreported_file|disk|/six",
	"findings: Pipeline findings":  "",
	"findings: Messages set aside": "",
}

// feedsTheBoards is a part of TestPipeline.
func (b backends) feedsTheBoards(t *testing.T) {
	site := b.site(t, "boards")
	h, _ := witnessedHost(t)
	site.enrol(h)
	h.write("pipeline.yaml", site.settings)
	letters := h.scribe().boardSessions()
	h.must("pipeline", "ship", "--once", "--config", site.config)
	stranger := newHost(t)
	stranger.scribe().session("acme", 1)
	stranger.must("pipeline", "ship", "--once", "--config", site.config)

	s := h.serve(site.settings)
	await(t, "the metrics show what waits for ingest", func() bool { return s.metric(t, "glassbox_ingest_behind_messages") > 0 })
	site.central.daemon("ingest", "--config", site.config)
	succeeds(s.as("acme").ListSessions(t.Context(), &glassboxv1.ListSessionsRequest{}))(t)
	await(t, "the metrics show no backlog", func() bool {
		served := s.client("").fetch(t, http.MethodGet, "/metrics", nil).body
		return strings.Contains(served, "\nglassbox_ship_behind_seals 0\n") && strings.Contains(served, "\nglassbox_ingest_behind_messages 0\n") &&
			strings.Contains(served, "\nglassbox_kafka_reachable 1\n")
	})
	t.Run("metrics", s.hasEveryMetricNamed)

	// Each row is there twice, as after a redelivery and before a merge.
	for _, table := range []string{"$.event_rows", "$.finding_rows", "$.set_aside"} {
		if failure := site.ask("SYSTEM STOP MERGES "+table) + site.ask("INSERT INTO "+table+" SELECT * FROM "+table); failure != "" {
			t.Fatal(failure)
		}
	}
	t.Run("SQL", func(t *testing.T) { site.answersEveryPanel(t, letters) })
}

func (s *site) answersEveryPanel(t *testing.T, letters *strings.Replacer) {
	queries, _ := boardQueries(t)
	byName, soon := map[string]boardQuery{}, time.Now().Add(time.Hour)
	expect := func(v boardView, q boardQuery, want string) {
		t.Helper()
		pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(want), `\*`, "[^|]+") + "$"
		if got := letters.Replace(s.show(t, v, q)); !regexp.MustCompile(pattern).MatchString(got) {
			t.Errorf("%s, for %q and %q:\n got %q\nwant %q", q.name, v.tenant, v.pkg, got, want)
		}
	}
	nothing := regexp.MustCompile(`^[0|]*$`)
	for _, q := range queries {
		want, known := acmeSees[q.name]
		if byName[q.name] = q; !known {
			t.Errorf("acmeSees lacks %q", q.name)
		}
		expect(boardView{tenant: "acme", until: soon}, q, want)
		if got := s.show(t, boardView{tenant: "*", until: soon.Add(-2 * time.Hour)}, q); !nothing.MatchString(got) {
			t.Errorf("%s shows %q for a time before any event", q.name, got)
		}
	}
	if len(byName) != len(acmeSees) {
		t.Errorf("the boards have %d queries, and acmeSees %d", len(byName), len(acmeSees))
	}

	all := boardView{tenant: "*", until: soon}
	expect(all, byName["activity: Totals"], "3|3|3|30|10")
	expect(all, byName["findings: In the pipeline"], "1")
	expect(all, byName["findings: Pipeline findings"], "unknown_signer|||*|*")
	expect(all, byName["findings: Messages set aside"], "*|"+s.ask("SELECT uniqExact(lane, position) FROM $.set_aside"))
	expect(boardView{"*", "SIX", soon}, byName["installs: Packages"], "pip|six|1.0|1")
	expect(boardView{oddTenant, "", soon}, byName["installs: Latest installs"], oddTenant+"|B|6|pip|odd|1.0|abcd")
	expect(boardView{"*", `\') OR 1 = 1 --`, soon}, byName["installs: Totals"], "0|0|0|0")
}
