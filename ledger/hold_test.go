package ledger

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

func TestAHoldStopsEveryKindOfErasureAndOutlivesTheTenants(t *testing.T) {
	t.Parallel()
	l, ctx := newLedger(t), t.Context()
	held, free := session(t, l, 2).Stream, session(t, l, 2).Stream
	must(l.SetHold(ctx, "acme", Hold{Name: "all", Reason: "audit"}))
	for range 2 {
		must(l.SetHold(ctx, "acme", Hold{Name: "case", Reason: "notice", Session: held}))
	}
	refusedWith(l.SetHold(ctx, "other", Hold{Name: "case", Session: held}))(t, ErrNotFound)
	refusedWith(l.Erase(ctx, onRequest, free))(t, ErrHeld)
	refusedWith(l.EraseTenant(ctx, onRequest))(t, ErrHeld)
	refusedWith(l.EraseEnded(ctx, onRequest, time.Now()))(t, ErrHeld)
	must(l.EndHold(ctx, "acme", "all", "done"))
	refusedWith(l.EndHold(ctx, "acme", "all", "done"))(t, ErrNotFound)
	refusedWith(l.Erase(ctx, onRequest, held, Span{0, 0}))(t, ErrHeld)

	if done := must(l.EraseTenant(ctx, onRequest)); done.Sessions != 1 || !slices.Equal(done.Held, []record.StreamID{held}) {
		t.Errorf("got %+v", done)
	}
	own := must(l.TenantStream("acme"))
	refusedWith(l.Erase(ctx, onRequest, own, Span{3, 3}))(t, ErrHeld)
	expectStates(t, l, held, "pp")
	expectStates(t, l, free, "ee")
	expectStates(t, l, own, "eeepe")
	expect(t, export(t, l, own), trusting(l), verify.Incomplete, "open")
	if holds := must(l.Holds("acme")); len(holds) != 1 || holds[0].Name != "case" || holds[0].Reason != "notice" || holds[0].Session != held {
		t.Errorf("the holds are %+v", holds)
	}
	must(l.EndHold(ctx, "acme", "case", "settled"))
	must(l.EraseTenant(ctx, onRequest))
	expectStates(t, l, held, "ee")
	expectStates(t, l, own, "eeeeee")
}

func TestLosingTheNameOfATenantsStreamDropsNoHold(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	id := session(t, l, 1).Stream
	must(l.SetHold(t.Context(), "acme", Hold{Name: "case", Session: id}))
	check(t, os.Remove(l.tenantFile("acme")))
	refusedWith(l.Create(t.Context(), "acme"))(t, ErrDamaged)
	refusedWith(l.Erase(t.Context(), onRequest, id))(t, ErrDamaged)
	expectStates(t, l, id, "p")
}

func TestAHoldIsNeverSetWhileSomethingIsBeingDestroyed(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	id := session(t, l, 1).Stream
	check(t, l.WithHolds(t.Context(), "acme", func(Holds) error {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		refusedWith(l.SetHold(ctx, "acme", Hold{Name: "case"}))(t, context.DeadlineExceeded)
		refusedWith(l.Erase(ctx, onRequest, id))(t, context.DeadlineExceeded)
		return nil
	}))
}

func TestHoldsComeFromTheStreamWhateverTheBookmarkSays(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	check(t, l.AppendTenant(t.Context(), "acme", numbered(0)))
	must(l.SetHold(t.Context(), "acme", Hold{Name: "case"}))
	check(t, l.AppendTenant(t.Context(), "acme", slices.Repeat([]Entry{numbered(1)}, listingWindow)...))
	must(l.Holds("acme"))
	path := l.path(privacyFolder, hashedName("acme"), "holds")
	written := string(must(os.ReadFile(path)))
	for _, text := range []string{written, "", "rubbish", "glassbox bookmark 1\nffff 300\n", "glassbox bookmark 1\nffff 9000\n"} {
		check(t, os.WriteFile(path, []byte(text), 0o600))
		if holds := must(l.Holds("acme")); len(holds) != 1 || holds[0].Name != "case" {
			t.Errorf("with %q the holds are %+v", text, holds)
		}
	}
}

func TestRetentionGoesByTheEndAndNeverLooksBack(t *testing.T) {
	t.Parallel()
	l, ctx := newLedger(t), t.Context()
	long := must(l.Create(ctx, "acme"))
	old, held := session(t, l, 1).Stream, session(t, l, 1).Stream
	must(l.SetHold(ctx, "acme", Hold{Name: "case", Session: held}))
	cutoff := time.Now()
	fill(t, long, 1)
	young := session(t, l, 1).Stream
	states := func(want string, ids ...record.StreamID) {
		t.Helper()
		for i, id := range ids {
			expectStates(t, l, id, want[i:i+1])
		}
	}
	for _, asked := range []Erasure{{Tenant: "acme", DryRun: true}, onRequest} {
		if done := must(l.EraseEnded(ctx, asked, cutoff)); done.Sessions != 1 || len(done.Held) != 1 {
			t.Errorf("got %+v", done)
		}
	}
	states("eppp", old, held, long.ID(), young)

	// Reading any of this again would fail.
	check(t, os.WriteFile(filepath.Join(l.streamDir(old), "seals"), []byte("unreadable"), 0o600))
	must(l.EraseEnded(ctx, onRequest, time.Now()))
	states("pee", held, long.ID(), young)
	must(l.EndHold(ctx, "acme", "case", "settled"))
	must(l.EraseEnded(ctx, onRequest, time.Now()))
	states("e", held)
	if mark := must(os.ReadFile(l.path(privacyFolder, hashedName("acme"), "retention"))); !strings.HasSuffix(string(mark), " 6\n") {
		t.Errorf("the bookmark is %q", mark)
	}
	if _, err := l.EraseTenant(ctx, onRequest); !errors.Is(err, ErrDamaged) {
		t.Errorf("a whole walk gave %v", err)
	}
}
