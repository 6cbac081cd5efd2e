//go:build linux

package pipeline

import (
	"errors"
	"fmt"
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

func TestReconcileBelievesNoTable(t *testing.T) {
	r := newRig(t)
	h := r.host()
	id := h.session("acme", execs(3), execs(1))
	h.session("other", execs(1))
	h.ship()
	ours := "session = '" + id.String() + "'"
	const others = "(SELECT any(charter) FROM $.seals WHERE tenant = 'other' AND number = 0)"
	for _, each := range []struct{ table, change, want string }{
		{"checkpoints", "TRUNCATE TABLE $.checkpoints", "no checkpoint over them"},
		{"log_hashes", "ALTER TABLE $.log_hashes DELETE WHERE place = 5" + now, "log"},
		{"log_hashes", "INSERT INTO $.log_hashes SELECT host, place, SHA256('x') FROM $.log_hashes WHERE place = 5", "log"},
		{"seals", "INSERT INTO $.seals SELECT * REPLACE (" + others + " AS charter, 'other' AS tenant, arrived - 9 AS arrived) FROM $.seals WHERE number = 0 AND " + ours, "not the seal"},
		{"seals", "ALTER TABLE $.seals UPDATE time = time + 1 WHERE number = 1 AND " + ours + now, "not the seal"},
		{"event_rows", "INSERT INTO $.event_rows SELECT * REPLACE toUInt64(-1) AS seq FROM (SELECT * FROM $.event_rows WHERE " + ours + " LIMIT 1)", "event 18446744073709551615: stored"},
		{"event_rows", "INSERT INTO $.event_rows SELECT * REPLACE (seq + 9 AS seq, addYears(time, 9) AS time) FROM $.event_rows WHERE " + ours, "events 9 to 12: stored"},
	} {
		r.sql("CREATE OR REPLACE TABLE $.saved ENGINE Memory AS SELECT * FROM $." + each.table)
		r.sql(each.change)
		found := must(r.warehouse.Reconcile(t.Context(), must(must(r.hosts()).Keys()), time.Time{}, time.Time{}))
		if found = must(r.warehouse.ReconcileAgain(t.Context(), found)); !strings.Contains(fmt.Sprint(found.Findings), each.want) || found.Findings == nil {
			t.Errorf("after %s: %v", each.change, found.Findings)
		}
		if _, tenant, err := r.Archive().Owner(t.Context(), id); tenant != "acme" {
			t.Errorf("after %s, the session is of %q: %v", each.change, tenant, err)
		}
		r.sql("TRUNCATE TABLE $." + each.table)
		r.sql("INSERT INTO $." + each.table + " SELECT * FROM $.saved")
	}
	r.reconciles()

	r.sql("ALTER TABLE $.event_rows UPDATE detail = '', salt = '', state = 'erased' WHERE seq = 1 AND " + ours + now)
	if err := r.Archive().WriteBundle(t.Context(), io.Discard, id); !errors.Is(err, ErrIncomplete) {
		t.Errorf("a bundle with a detail that was blanked gave %v", err)
	}
}
