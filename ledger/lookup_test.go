package ledger

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

func TestAnyReaderGetsTheFinalReceiptOfAClosedSession(t *testing.T) {
	l := newLedger(t)
	closed := session(t, l, 2, 3)
	session(t, l, 1)
	reader := must(OpenReadOnly(l.dir))
	got := must(reader.FinalReceipt(t.Context(), closed.Stream))
	if !bytes.Equal(got.Seal, closed.Seal) {
		t.Error("it is not for the seal that Close returned")
	}
	if !bytes.Equal(got.Checkpoint, must(reader.Checkpoint())) || bytes.Equal(got.Checkpoint, closed.Checkpoint) {
		t.Error("it is not under the newest checkpoint")
	}
	expect(t, export(t, l, closed.Stream), withReceipt(l, got), verify.Intact, "")
	if _, err := reader.FinalReceipt(t.Context(), record.NewStreamID()); !errors.Is(err, ErrNotFound) {
		t.Errorf("an unknown session: %v", err)
	}
}

func TestAbandonedSessionHasAFinalReceiptOnlyAfterRecover(t *testing.T) {
	root := t.TempDir()
	l := must(openIn(t, root, durable.Disk{}))
	s := must(l.Create(t.Context(), "acme"))
	check(t, s.Append(numbered(0)))
	check(t, l.Close())
	l = must(openIn(t, root, durable.Disk{}))
	if _, err := l.FinalReceipt(t.Context(), s.ID()); err == nil {
		t.Fatal("an open session has a final receipt")
	}
	check(t, l.Recover(t.Context(), nil))
	expect(t, export(t, l, s.ID()), withReceipt(l, must(l.FinalReceipt(t.Context(), s.ID()))), verify.Incomplete, "gap")
}

func TestSessionsComeNewestFirstInBoundedRuns(t *testing.T) {
	l := newLedger(t)
	var want, got []record.StreamID
	for _, between := range []int{0, listingWindow - 1, 2 * listingWindow, 1} {
		want = slices.Insert(want, 0, must(l.Create(t.Context(), "_host")).ID())
		must(l.Create(t.Context(), "other"))
		check(t, l.AppendTenant(t.Context(), "_host", slices.Repeat([]Entry{numbered(0)}, between)...))
	}
	runs := 0
	for before := uint64(math.MaxUint64); before > 0; runs++ {
		listings, next, err := l.Sessions("_host", before)
		check(t, err)
		for _, listing := range listings {
			got = append(got, listing.Session)
		}
		before = next
	}
	if !slices.Equal(got, want) || runs != 4 {
		t.Errorf("got %v in %d runs, want %v in 4", got, runs, want)
	}
	if listings, next, err := l.Sessions("nobody", math.MaxUint64); listings != nil || next != 0 || err != nil {
		t.Errorf("a tenant without a stream: %v, %d, %v", listings, next, err)
	}
}
