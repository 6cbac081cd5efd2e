package warehouse

import (
	"context"
	"time"
)

// HostStatus is how much of one host's log has arrived.
type HostStatus struct {
	Host string
	// Signed is the size of its newest checkpoint here, and Stored counts its seals.
	Signed, Stored uint64
	Newest         time.Time
}

// Status is what ClickHouse holds.
type Status struct {
	Hosts              []HostStatus
	Findings, SetAside uint64
	LastFinding        time.Time
}

// Status proves nothing; Reconcile does.
func (w *Warehouse) Status(ctx context.Context) (s Status, err error) {
	if err := w.one(ctx, "SELECT assumeNotNull((SELECT count() FROM $.finding_rows FINAL)), assumeNotNull((SELECT count() FROM $.set_aside FINAL)), "+
		"assumeNotNull((SELECT max(found) FROM $.finding_rows))", &s.Findings, &s.SetAside, &s.LastFinding); err != nil {
		return s, err
	}
	var h HostStatus
	err = w.each(ctx, `SELECT host, max(signed), max(stored), max(newest) FROM (
		SELECT host, size AS signed, toUInt64(0) AS stored, toDateTime64(0, 9, 'UTC') AS newest FROM $.checkpoints
		UNION ALL SELECT host, toUInt64(0), groupBitmap(leaf), max(time) FROM $.seals GROUP BY host
	) GROUP BY host ORDER BY host`, []any{&h.Host, &h.Signed, &h.Stored, &h.Newest}, func() error {
		s.Hosts = append(s.Hosts, h)
		return nil
	})
	return s, err
}
