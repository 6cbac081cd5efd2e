//go:build linux

package pipeline

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/glassbox/glassbox/ledger/record"
)

const now = " SETTINGS mutations_sync = 1"

func TestReconcileNamesEachRowThatIsMissingExtraOrAltered(t *testing.T) {
	r := newRig(t)
	h := r.host()
	id := h.session("acme", execs(10), execs(10))
	h.ship()
	row := func(seq string) string { return " WHERE session = '" + id.String() + "' AND seq " + seq }
	r.sql("ALTER TABLE $.event_rows DELETE" + row("IN (3, 4)") + now)
	r.sql("ALTER TABLE $.event_rows UPDATE programs = ['innocent']" + row("= 7") + now)
	r.sql("ALTER TABLE $.event_rows UPDATE detail = 'other'" + row("= 11") + now)
	r.sql("ALTER TABLE $.event_rows UPDATE detail = '', salt = '', state = 'erased'" + row("= 12") + now)
	// Moved to another tenant, which hides it from its own.
	r.sql("INSERT INTO $.event_rows SELECT * REPLACE 'other' AS tenant FROM $.event_rows" + row("= 13"))
	r.sql("ALTER TABLE $.event_rows DELETE" + row("= 13 AND tenant = 'acme'") + now)
	r.sql("INSERT INTO $.event_rows SELECT * REPLACE (SHA256('x') AS hash, concat(substring(header, 1, 30), 'x', substring(header, 32)) AS header) FROM $.event_rows" + row("= 15"))
	r.sql("INSERT INTO $.event_rows SELECT * REPLACE seq + 100 AS seq FROM (SELECT * FROM $.event_rows" + row("= 1") + ")")
	r.expect("SELECT count() FROM $.events"+row("= 15"), "2")
	r.reconciles(
		"events 3 to 4: sealed, and not stored", "event 7: its programs differs", "event 11: its detail is not the one", "event 12: its detail is gone",
		"event 13: its tenant differs", "a second row claims to be event 15", "event 101: stored, and under no seal")
	r.expect("SELECT count() FROM $.findings", "7")
	if err := r.Archive().WriteBundle(t.Context(), io.Discard, id); !errors.Is(err, ErrIncomplete) {
		t.Errorf("a bundle of it gave %v", err)
	}

	// Replay mends what is missing or altered. What is extra stays, as evidence.
	h.replay(id)
	r.reconciles("event 13: its tenant differs", "a second row claims to be event 15", "event 101: stored, and under no seal")
	if got := r.verified(id); got.Events != 20 {
		t.Errorf("got %+v", got)
	}
}

func TestReconcileMissesNoSessionThatWasRemovedWhole(t *testing.T) {
	r := newRig(t)
	h := r.host()
	began := time.Now()
	h.session("acme", execs(1))
	gone := h.session("acme", execs(2))
	h.ship()
	for _, table := range []string{"event_rows", "seals"} {
		r.sql("ALTER TABLE $." + table + " DELETE WHERE session = '" + gone.String() + "'" + now)
	}
	var report strings.Builder
	if must(r.Reconcile(t.Context(), Period{Since: began}, &report)) || !strings.Contains(report.String(), "no such seal is stored") {
		t.Errorf("got\n%s", &report)
	}
	h.replay(record.StreamID{})
	r.reconciles()

	r.sql("INSERT INTO $.log_hashes SELECT host, place, SHA256('x') FROM $.log_hashes WHERE place = 0")
	r.sql("ALTER TABLE $.log_hashes DELETE WHERE place = 0 AND hash != SHA256('x')" + now)
	if must(r.Reconcile(t.Context(), Period{}, &report)) || !strings.Contains(report.String(), "are not those of the signed log") {
		t.Errorf("got\n%s", &report)
	}
}
