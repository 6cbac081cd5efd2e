//go:build linux

package logcheck

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
)

var ownStream record.StreamID

// shown is what a host hands over in place of some bundles: other bytes, or an error.
type shown map[record.StreamID]any

func (h *host) audit(plan Audit, instead shown) (*AuditReport, error) {
	plan.Trust = h.trust
	plan.Bundle = func(ctx context.Context, id record.StreamID, use func(io.ReaderAt, int64) error) error {
		var b bytes.Buffer
		switch given := instead[id].(type) {
		case error:
			return given
		case []byte:
			b.Write(given)
		default:
			if err := h.WriteBundle(ctx, &b, cmp.Or(id, must(h.TenantStream(tenant)))); errors.Is(err, ledger.ErrNotFound) {
				return ErrMissing
			} else if err != nil {
				return errors.Join(ErrUnavailable, err)
			}
		}
		return use(bytes.NewReader(b.Bytes()), int64(b.Len()))
	}
	return h.log().Audit(h.t.Context(), plan)
}

// finds checks the state of the tenant's stream, and then of each session.
func (h *host) finds(plan Audit, instead shown, want ...State) *AuditReport {
	h.t.Helper()
	r, err := h.audit(plan, instead)
	check(h.t, err)
	got := []State{r.Stream.State}
	for _, f := range r.Sessions {
		got = append(got, f.State)
	}
	if !slices.Equal(got, want) {
		h.t.Fatalf("got %v, want %v\n%+v\n%+v", got, want, r.Stream, r.Sessions)
	}
	return r
}

func (h *host) ownBundle() []byte { return h.bundle(must(h.TenantStream(tenant))) }

var live = Audit{Live: true}

func TestAnAuditCoversOneTenantsPeriod(t *testing.T) {
	h := newHost(t)
	h.session()
	since := time.Now()
	second := h.session()
	must(must(h.Create(t.Context(), "another")).Close(t.Context()))
	until := time.Now()
	h.begin()
	if r := h.finds(live, nil, Intact, Intact, Intact, Incomplete); r.Events != 3 {
		t.Errorf("it counts %d events", r.Events)
	}
	if r := h.finds(Audit{Since: since, Until: until}, nil, Intact, Intact); r.Sessions[0].Stream != second.Stream {
		t.Errorf("got %+v", r.Sessions)
	}
	if r := h.finds(Audit{Until: since, Receipts: []record.Receipt{second}}, nil, Intact, Intact); !slices.Contains(r.NotChecked, "known sessions that are listed outside the period: 1") {
		t.Errorf("got %q", r.NotChecked)
	}
	_, err := h.audit(Audit{Tenant: "another"}, nil)
	wantError(t, err, `not of "another"`)
	_, err = h.audit(live, shown{ownStream: h.bundle(second.Stream)})
	wantError(t, err, "some other stream")
	_, err = h.audit(Audit{Known: []record.StreamID{{1}}}, nil)
	wantError(t, err, "knows no session")
}

func TestARemovedSessionIsNamed(t *testing.T) {
	h := newHost(t)
	h.session()
	id := h.session().Stream
	h.session()
	check(t, os.RemoveAll(h.streamDir(id)))
	if r := h.finds(live, nil, Intact, Intact, Missing, Intact); r.Sessions[1].Stream != id {
		t.Errorf("got %+v", r.Sessions)
	}
}

func TestEachWayOfSpoilingOneSessionIsTold(t *testing.T) {
	h := newHost(t)
	s := h.begin()
	early := h.bundle(s.ID())
	must(s.Close(t.Context()))
	whole, other := h.bundle(s.ID()), h.bundle(h.session().Stream)
	edited := rezip(whole, func(_ string, b []byte) []byte { return bytes.ReplaceAll(b, []byte("a secret"), []byte("harmless")) })
	for _, c := range []struct {
		given         any
		live, offline State
	}{
		{edited, Altered, Altered},
		{other, Altered, Altered},
		{ErrDamaged, Altered, Altered},
		{cut(whole, 2, 1), Shortened, Shortened},
		{early, Shortened, Incomplete},
		{ErrUnavailable, Unchecked, Unchecked},
		{[]byte("<html>Sign in"), Unchecked, Unchecked},
	} {
		h.finds(live, shown{s.ID(): c.given}, Intact, c.live, Intact)
		h.finds(Audit{}, shown{s.ID(): c.given}, Intact, c.offline, Intact)
	}
	_, err := h.audit(live, shown{s.ID(): errors.New("the line is down")})
	wantError(t, err, "the line is down")
}

func TestASecondHistoryFailsAnAudit(t *testing.T) {
	h := newHost(t)
	id, first, _ := h.twoHistories()
	for _, given := range []any{nil, first, ErrMissing} {
		h.finds(live, shown{id: given}, Intact, Altered)
	}
}

func TestCuttingTheTenantsStreamHidesNoSession(t *testing.T) {
	h := newHost(t)
	h.session()
	own := h.streamDir(must(h.TenantStream(tenant)))
	early, saved, then := h.ownBundle(), copyDir(t, own, t.TempDir()), time.Now()
	hidden := h.session()
	h.finds(Audit{}, shown{ownStream: cut(h.ownBundle(), 2, 1)}, Shortened, Intact)
	h.finds(live, shown{ownStream: early}, Shortened, Intact)
	h.finds(live, shown{ownStream: ErrMissing}, Altered)
	// An old bundle is honest, but does not speak for the time after it.
	r := h.finds(Audit{Until: then}, shown{ownStream: early}, Incomplete, Intact)
	h.finds(Audit{Until: r.Through}, shown{ownStream: early}, Intact, Intact)

	check(t, os.RemoveAll(h.streamDir(hidden.Stream)))
	copyDir(t, saved, own)
	h.finds(live, nil, Shortened, Intact)
	h.session()
	if r := h.finds(live, nil, Altered, Intact, Intact); !strings.Contains(r.Stream.Reasons[0], "second history") {
		t.Errorf("got %+v", r.Stream)
	}
}

func TestAKnownSessionExposesASecondStreamOfItsTenant(t *testing.T) {
	h := newHost(t)
	hidden := h.session()
	check(t, os.Remove(must(filepath.Glob(filepath.Join(h.dir, "ledger/tenants/*")))[0]))
	h.session()
	if r := h.finds(live, nil, Intact, Intact); !strings.Contains(strings.Join(r.NotChecked, ""), "no second stream") {
		t.Errorf("it does not admit what it cannot see: %q", r.NotChecked)
	}
	h.finds(Audit{Known: []record.StreamID{hidden.Stream}}, nil, Intact, Intact, Unlisted)
	check(t, os.RemoveAll(h.streamDir(hidden.Stream)))
	h.finds(Audit{Receipts: []record.Receipt{hidden}}, nil, Intact, Intact, Unlisted)
}

func TestAReceiptExposesAnAuditedFork(t *testing.T) {
	h := newHost(t)
	h.session()
	twin := h.twin()
	receipt := h.session()
	twin.session()
	twin.finds(live, nil, Intact, Intact, Intact)
	twin.finds(Audit{Receipts: []record.Receipt{receipt}}, nil, Intact, Intact, Intact, Altered)
	receipt.Index--
	_, err := h.audit(Audit{Receipts: []record.Receipt{receipt}}, nil)
	wantError(t, err, "changed after it was signed")
}

func TestAnAuditOfABusyHostAccusesNobody(t *testing.T) {
	h := newHost(t)
	h.session()
	done := make(chan struct{})
	go func() {
		defer close(done)
		for range 15 {
			h.session()
		}
	}()
	reader := *h
	reader.Ledger = must(ledger.OpenReadOnly(h.dir))
	defer func() { <-done }()
	for range 10 {
		for _, from := range []*host{h, &reader} {
			r, err := from.audit(live, nil)
			check(t, err)
			for _, f := range append(r.Sessions, r.Stream) {
				if f.State.Accuses() {
					t.Errorf("got %+v", f)
				}
			}
		}
	}
}
