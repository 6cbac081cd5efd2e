//go:build linux

package audit

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/api/internal/output"
	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// noVMs is a server that has run nothing itself.
type noVMs struct{}

func (noVMs) State(context.Context, string) string            { return "" }
func (noVMs) Forks(context.Context, string) ([]string, error) { return nil, nil }

func (noVMs) StoredOutput(_ context.Context, id string, _ uint32) (*output.Folder, bool, error) {
	return nil, false, problem.Missing("execution", id)
}

type reviewer struct {
	*fixture
	*Review
	ctx context.Context //nolint:containedctx // the test's, as acme
}

func newReviewer(t testing.TB) reviewer { return newFixture(t).restarted() }

// restarted has nothing in memory.
func (f *fixture) restarted() reviewer {
	f.log = slog.New(slog.NewTextHandler(f.t.Output(), nil))
	r := reviewer{f, NewReview(f.Service), as(f.t.Context(), "acme")}
	r.Live, r.patience = noVMs{}, time.Hour
	f.t.Cleanup(func() { r.open.prune(func(owned, *opened) bool { return true }) })
	return r
}

// job is a whole session's events: one command, and what it did.
func job(command string, did ...ledger.Entry) []ledger.Entry {
	start := []ledger.Entry{
		entry(event.SessionOpen, `session_open {labels {key: "team" value: "Blue"}}`),
		entry(event.CommandStart, fmt.Sprintf(`command_start {command: 1 argv: %q}`, command)),
	}
	return append(append(start, did...), entry(event.SessionClose, `session_close {reason: "destroyed"}`))
}

func denial() ledger.Entry {
	e := entry(event.FileWrite, "")
	e.Outcome = event.Denied
	return e
}

// cardsOf follows the tokens to the end.
func (r reviewer) cardsOf(request string) (all []*glassboxv1.RecordCard, pages int) {
	for asked := parse(&glassboxv1.ListRecordsRequest{}, request); pages == 0 || asked.GetPageToken() != ""; pages++ {
		page := must(r.ListRecords(r.ctx, asked))
		all, asked.PageToken = append(all, page.GetRecords()...), page.GetNextPageToken()
	}
	return all, pages
}

func (r reviewer) commands(request string) (all []string) {
	cards, _ := r.cardsOf(request)
	for _, c := range cards {
		all = append(all, c.GetFirstCommand())
	}
	return all
}

func (r reviewer) overview(id string) *glassboxv1.Overview {
	return must(r.GetOverview(r.ctx, &glassboxv1.GetOverviewRequest{SessionId: id})).GetOverview()
}

func (r reviewer) verdict(id string) *glassboxv1.Trust {
	return must(r.VerifyRecord(r.ctx, &glassboxv1.VerifyRecordRequest{SessionId: id})).GetTrust()
}

func (r reviewer) indexes() int {
	return len(must(filepath.Glob(filepath.Join(r.dir, "review/v1/*/*/*"))))
}

// trail spells all that acme's stream has but its listings.
func (r reviewer) trail() (calls []string) {
	for e, err := range r.records.Events(must(r.records.TenantStream("acme")), 0) {
		var detail glassboxv1.Detail
		if check(r.t, err); e.Kind != event.SessionListed {
			check(r.t, proto.Unmarshal(e.Detail, &detail))
			calls = append(calls, fmt.Sprint(detail.GetCaller().GetKeyId(), ":", filepath.Base(detail.GetApiCall().GetMethod()), ":", e.Outcome))
		}
	}
	return calls
}
