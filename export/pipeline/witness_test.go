//go:build linux

package pipeline

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/glassbox/glassbox/internal/testwitness"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

func TestABundleFromClickHouseCarriesTheFirstCosignaturesOverIt(t *testing.T) {
	r := newRig(t)
	h, w := r.host(), must(testwitness.Start(t.TempDir(), "auditor"))
	t.Cleanup(w.Close)
	check(w.Enrol(h.records.PublicKeys()[0]))
	policy := w.Line() + "quorum auditor\n"
	guards.Lock()
	err := ledger.SetWitnesses(t.Context(), h.data, policy, "")
	guards.Unlock()
	check(err)
	shipWitnessed := func() {
		for began := time.Now(); must(h.records.AwaitWitnesses(t.Context())).Lag > 0; {
			if time.Since(began) > time.Minute {
				t.Fatal("the witness never caught up")
			}
		}
		h.ship()
	}
	expect := func(id record.StreamID, want verify.Verdict) verify.Report {
		t.Helper()
		var file bytes.Buffer
		check(r.Archive().WriteBundle(t.Context(), &file, id))
		options := verify.Options{Keys: must(verify.ParseKeys([]byte(h.keys()))), Witnesses: must(verify.ParseWitnesses([]byte(policy)))}
		got := must(verify.Bundle(bytes.NewReader(file.Bytes()), int64(file.Len()), options))
		if got.Verdict != want {
			t.Fatalf("want %v, got %+v", want, got)
		}
		return got
	}

	first := h.session("acme", execs(2))
	shipWitnessed()
	then := expect(first, verify.Intact).LogSize

	w.Replace(testwitness.Down)
	second := h.session("acme", execs(1))
	h.ship()
	expect(second, verify.Incomplete)
	w.Replace(nil)
	shipWitnessed()
	expect(second, verify.Intact)
	if now := expect(first, verify.Intact).LogSize; now != then {
		t.Errorf("the first session's checkpoint moved from %d to %d", then, now)
	}

	must(h.records.Erase(t.Context(), ledger.Erasure{Tenant: "acme", Reason: "on request"}, first, ledger.Span{}))
	shipWitnessed()
	if got := expect(first, verify.Intact); got.Erased != 1 {
		t.Errorf("after an erasure: %+v", got)
	}

	guards.Lock()
	_, err = ledger.RotateKey(t.Context(), h.data, ledger.Rotation{})
	guards.Unlock()
	check(err)
	newKey := h.records.PublicKeys()[1]
	r.enrol(newKey + "\n")
	check(w.AddKey(newKey))
	shipWitnessed()
	if got := expect(second, verify.Intact); !strings.HasPrefix(newKey, got.Signer) {
		t.Errorf("after a rotation it is signed by %s", got.Signer)
	}

	r.sql("TRUNCATE TABLE $.cosigned")
	h.replay(record.StreamID{})
	r.expect("SELECT count() > 0 FROM $.cosigned", "1")
	r.expect("SELECT (SELECT count() FROM $.findings) + (SELECT count() FROM $.set_aside)", "0")
	r.reconciles()
}
