//go:build linux

package pipeline

import (
	"bytes"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/export"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

// mentions counts a text in every column of every table, replaced rows included.
func (r *rig) mentions(text string) (count int) {
	for table := range strings.FieldsSeq(r.sql("SELECT name FROM system.tables WHERE database = '$'")) {
		count += strings.Count(r.sql("SELECT * FROM $."+table+" FORMAT RowBinary"), text)
	}
	return count
}

func TestAnErasureReachesClickHouseAndSurvivesAReplay(t *testing.T) {
	const marker = "marker-4711"
	r := newRig(t)
	h := r.host()
	id := h.session("acme", []ledger.Entry{exec("/bin/"+marker, "login", marker)}, execs(2))
	check(h.records.AppendTenant(t.Context(), "acme", exec("/bin/"+marker)))
	h.session("other", []ledger.Entry{exec("/bin/spared")})
	var earlier [][]byte
	for _, p := range h.parcels(id) {
		earlier = append(earlier, p.Encode())
	}
	if h.ship(); r.mentions(marker) == 0 {
		t.Fatal("the marker never arrived")
	}

	must(h.records.EraseTenant(t.Context(), ledger.Erasure{Tenant: "acme", Reason: "on request"}))
	for _, deliver := range []func(){h.ship, func() { h.replay(record.StreamID{}) }, func() { r.send(earlier...) }} {
		if deliver(); r.mentions(marker) > 0 || r.mentions("spared") == 0 {
			t.Errorf("the marker is there %d times, and the other tenant's %d", r.mentions(marker), r.mentions("spared"))
		}
	}
	if got := r.verified(id); got.Verdict != verify.Intact || got.Erased != 3 {
		t.Errorf("got %+v", got)
	}
	r.reconciles()
}

func TestDetailsCanBeWithheldFromABundleOfClickHouse(t *testing.T) {
	r := newRig(t)
	h := r.host()
	id := h.session("acme", []ledger.Entry{exec("/bin/login", "login", "alice")}, execs(2))
	h.ship()
	var file bytes.Buffer
	var announced uint64
	check(r.Archive().WriteBundleWithout(t.Context(), &file, id, must(export.ParseWithholding(nil, []string{"login alice"})), func(count uint64) error {
		announced = count
		return nil
	}))
	got := must(verify.Bundle(bytes.NewReader(file.Bytes()), int64(file.Len()), verify.Options{Keys: must(verify.ParseKeys([]byte(h.keys())))}))
	if got.Verdict != verify.Incomplete || got.Withheld != 1 || announced != 1 || bytes.Contains(file.Bytes(), []byte("alice")) {
		t.Errorf("%d announced, and %+v", announced, got)
	}
}
