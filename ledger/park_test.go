package ledger

import (
	"errors"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger/verify"
)

func TestAParkedSessionOutlastsRecoveryAndGoesOnUnbroken(t *testing.T) {
	root := t.TempDir()
	l := must(openIn(t, root, durable.Disk{}))
	s := must(l.Create(t.Context(), "acme"))
	check(t, s.Append(numbered(0), numbered(1)))
	parked := must(s.Park(t.Context()))
	if err := s.Append(numbered(2)); !errors.Is(err, ErrClosed) {
		t.Errorf("appending to a parked stream: %v", err)
	}
	check(t, l.Close())

	l = must(openIn(t, root, durable.Disk{}))
	check(t, l.Recover(t.Context(), nil))
	if info := must(l.Info(s.ID())); info.Closed || info.Count != 2 || !l.Parked(s.ID()) {
		t.Fatalf("after recovery: %+v", info)
	}
	if _, err := l.Erase(t.Context(), Erasure{Tenant: "acme"}, s.ID()); !errors.Is(err, ErrRunning) || !strings.Contains(err.Error(), "paused") {
		t.Errorf("erasing a parked session: %v", err)
	}
	again := must(l.Unpark(t.Context(), s.ID()))
	if _, err := l.Unpark(t.Context(), s.ID()); !errors.Is(err, ErrNotFound) {
		t.Errorf("a second owner: %v", err)
	}
	final := fill(t, again, 3)
	for _, receipt := range []Receipt{parked, final} {
		expect(t, export(t, l, s.ID()), withReceipt(l, receipt), verify.Intact, "")
	}
}

func TestASessionWhoseNewOwnerDiesIsRecovered(t *testing.T) {
	root := t.TempDir()
	l := must(openIn(t, root, durable.Disk{}))
	s := must(l.Create(t.Context(), "acme"))
	check(t, s.Append(numbered(0)))
	must(s.Park(t.Context()))
	must(l.Unpark(t.Context(), s.ID()))
	check(t, l.Close())

	l = must(openIn(t, root, durable.Disk{}))
	check(t, l.Recover(t.Context(), nil))
	if info := must(l.Info(s.ID())); !info.Closed || info.Count != 2 {
		t.Errorf("want its event and a gap: %+v", info)
	}
}
