//go:build linux

package logcheck

import (
	"bytes"
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

func (h *host) verify(log *Log, bundle []byte) (Report, error) {
	return log.Verify(h.t.Context(), bytes.NewReader(bundle), int64(len(bundle)), h.trust)
}

// expect checks a bundle against the host's log, for its verdict and a part of its grounds.
func (h *host) expect(bundle []byte, verdict verify.Verdict, grounds string) Report {
	h.t.Helper()
	r, err := h.verify(h.log(), bundle)
	got := r.Where + ": " + r.Why + strings.Join(r.Incomplete, "; ")
	if err != nil || r.Verdict != verdict || !strings.Contains(got, grounds) {
		h.t.Fatalf("got %v (%s), %v; want %v (%s)", r.Verdict, got, err, verdict, grounds)
	}
	return r
}

func (h *host) alone(bundle []byte) verify.Report {
	return must(verify.Bundle(bytes.NewReader(bundle), int64(len(bundle)), h.trust))
}

func TestTheLogSettlesWhatABundleAloneCannot(t *testing.T) {
	h := newHost(t)
	receipt := h.session()
	bundle := h.bundle(receipt.Stream)
	h.session()
	for _, h.trust.Receipt = range []*record.Receipt{nil, &receipt} {
		r := h.expect(bundle, verify.Intact, "")
		if slices.ContainsFunc(r.NotChecked, isSecondHistoryNote) || r.Searched != int64(must(h.ReadLog()).Size()) || r.ErasedSince {
			t.Errorf("got %+v", r)
		}
	}
	if h.trust.Receipt = nil; !slices.ContainsFunc(h.alone(bundle).NotChecked, isSecondHistoryNote) {
		t.Error("package verify has reworded the note that the log settles")
	}
}

func TestACutBundleIsShortened(t *testing.T) {
	h := newHost(t)
	whole := h.bundle(h.session().Stream)
	for seals, where := range map[int]string{1: "seal 1", 2: "seal 2"} {
		short := cut(whole, seals, seals-1)
		if got := h.alone(short).Verdict; got != verify.Incomplete {
			t.Fatalf("without the log it is %v", got)
		}
		h.expect(short, verify.Altered, where+": the history was shortened")
	}
}

func TestABundleOfALiveSessionIsOnlyOutdated(t *testing.T) {
	h := newHost(t)
	s := h.begin()
	early := h.bundle(s.ID())
	h.expect(early, verify.Incomplete, "")
	h.step(s)
	must(s.Close(t.Context()))
	h.expect(early, verify.Incomplete, "goes on to seal 3: get a new bundle")
}

func TestNoBundleOfABusyStreamReadsAsTampering(t *testing.T) {
	h := newHost(t)
	s, reader := h.begin(), must(ledger.OpenReadOnly(h.dir))
	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for ctx.Err() == nil {
			must(0, h.AppendTenant(t.Context(), tenant, aWrite))
			h.step(s)
		}
	})
	for range 25 {
		for _, id := range []record.StreamID{s.ID(), must(h.TenantStream(tenant))} {
			for _, from := range []*ledger.Ledger{h.Ledger, reader} {
				var b bytes.Buffer
				check(t, from.WriteBundle(t.Context(), &b, id))
				h.expect(b.Bytes(), verify.Incomplete, "")
			}
		}
	}
}

func TestASignerThatDiedBeforeNotingItsSealsIsNotAccused(t *testing.T) {
	h := newHost(t)
	s := h.begin()
	leaves := filepath.Join(h.streamDir(s.ID()), "leaves")
	noted := must(os.ReadFile(leaves))
	h.step(s)
	h.session()
	h.step(s)
	check(t, h.Close())
	check(t, os.WriteFile(leaves, noted, 0o600))

	h = hostIn(t, h.dir)
	if r := h.expect(h.bundle(s.ID()), verify.Incomplete, ""); r.Events != 3 {
		t.Errorf("the bundle has %d events", r.Events)
	}
	// Recovery logs those seals again.
	check(t, h.Recover(t.Context(), nil))
	h.expect(h.bundle(s.ID()), verify.Incomplete, "gap")
	newWatcher(t).at(h.log(), func(m *Monitor) { must(m.Look(t.Context(), h.trust)) })
}

func TestBothOfTwoHistoriesAreExposed(t *testing.T) {
	h := newHost(t)
	_, first, second := h.twoHistories()
	if got := h.alone(first).Verdict; got != verify.Intact {
		t.Fatalf("without the log it is %v", got)
	}
	for _, bundle := range [][]byte{first, second} {
		h.expect(bundle, verify.Altered, "another seal with this number: the host signed a second history")
	}
}

func TestABundleFromAForkIsNotPartOfTheLog(t *testing.T) {
	h := newHost(t)
	h.session()
	twin := h.twin()
	bundle := twin.bundle(twin.session().Stream)
	_, err := h.verify(h.log(), bundle)
	wantError(t, err, "an old copy")
	for _, why := range []string{"two different logs", "does not begin with them"} {
		h.session()
		h.expect(bundle, verify.Altered, why)
	}
}

func TestAReceiptFromAForkIsNotPartOfTheLog(t *testing.T) {
	h := newHost(t)
	id := h.session().Stream
	twin := h.twin()
	twin.session()
	receipt := must(twin.FinalReceipt(t.Context(), id))
	h.session()
	h.session()
	h.trust.Receipt = &receipt
	h.expect(h.bundle(id), verify.Altered, "not part of this log")
}

func TestAnErasureAccusesNobody(t *testing.T) {
	h := newHost(t)
	id := h.session().Stream
	before := h.bundle(id)
	must(h.Erase(t.Context(), ledger.Erasure{Tenant: tenant, Reason: "on request"}, id, ledger.Span{}))
	if old, now := h.expect(before, verify.Intact, ""), h.expect(h.bundle(id), verify.Intact, ""); !old.ErasedSince || now.ErasedSince || now.Erased != 1 {
		t.Errorf("before: %+v\nafter: %+v", old, now)
	}
}

func TestALogThatIsNotThereGivesNoVerdict(t *testing.T) {
	h := newHost(t)
	bundle := h.bundle(h.session().Stream)
	_, err := h.verify(served(t, http.NotFound), bundle)
	wantError(t, err, "cannot read the log")

	other := newHost(t)
	h.trust.Keys = append(h.trust.Keys, other.trust.Keys...)
	_, err = h.verify(other.log(), bundle)
	wantError(t, err, "but the log given is")

	check(t, os.RemoveAll(filepath.Join(h.dir, "ledger/log/tile/entries")))
	_, err = h.verify(h.log(), bundle)
	wantError(t, err, "tile/entries")
}

func TestALogCannotHideTheSealThatWasCut(t *testing.T) {
	h := newHost(t)
	short := cut(h.bundle(h.session().Stream), 2, 1)
	for _, path := range must(filepath.Glob(filepath.Join(h.dir, "ledger/log/tile/entries/000.p/*"))) {
		content := must(os.ReadFile(path))
		content[len(content)-40] ^= 1 // In the last tag.
		check(t, os.WriteFile(path, content, 0o600))
	}
	h.expect(short, verify.Altered, "log: entry 4 is not the one that the checkpoint signs")
}
