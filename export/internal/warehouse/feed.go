package warehouse

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/glassbox/glassbox/export/internal/feed"
	"github.com/glassbox/glassbox/ledger/record"
)

const (
	cursorPrefix = "clickhouse1."
	batchSeals   = 500
	batchBytes   = 4 << 20
	// A finding is stamped before it can be read, so the newest wait for any that are slower.
	findingsSettle = 5 * time.Second
)

// cursor is by arrival: each partition is stored in order, but no host's log is.
type cursor struct {
	// Lanes has the first offset that is still to be read.
	Lanes map[string]uint64
	// Found is the Unix nanoseconds of the last finding that was read.
	Found int64
}

func parseCursor(text string) (cursor, error) {
	c := cursor{Lanes: map[string]uint64{}}
	if text == "" {
		return c, nil
	}
	encoded, ours := strings.CutPrefix(text, cursorPrefix)
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ours || err != nil || json.Unmarshal(decoded, &c) != nil || c.Lanes == nil {
		return c, feed.ErrCursor
	}
	return c, nil
}

func (c cursor) String() string {
	encoded, _ := json.Marshal(c) // numbers always encode
	return cursorPrefix + base64.RawURLEncoding.EncodeToString(encoded)
}

func from(lane string, position uint64) string {
	return fmt.Sprintf(" OR lane = %s AND position >= %d", literal(lane), position)
}

func (c cursor) where() string {
	terms, lanes := "", []string{""}
	for lane, offset := range c.Lanes {
		terms, lanes = terms+from(lane, offset), append(lanes, lane)
	}
	return "WHERE lane NOT IN " + list(lanes, literal) + terms
}

// keepOrder puts new seals past all that their lanes hold, and so past every
// cursor. Kafka's offsets alone start again when a topic is made anew.
func (w *Warehouse) keepOrder(ctx context.Context, fresh []Arrival) error {
	next, where := map[string]uint64{}, "0"
	for _, a := range fresh {
		if _, seen := next[a.At.Lane]; !seen {
			next[a.At.Lane], where = 0, where+from(a.At.Lane, a.At.Offset)
		}
	}
	if len(next) == 0 {
		return nil
	}
	var last Position
	err := w.each(ctx, "SELECT lane, max(position) FROM $.seals WHERE "+where+" GROUP BY lane", []any{&last.Lane, &last.Offset}, func() error {
		next[last.Lane] = last.Offset + 1
		return nil
	})
	for i := range fresh {
		at := &fresh[i].At
		at.Offset = max(at.Offset, next[at.Lane])
		next[at.Lane] = at.Offset + 1
	}
	return err
}

// Behind implements feed.Source.
func (w *Warehouse) Behind(ctx context.Context, text string) (seals uint64, _ error) {
	c, err := parseCursor(text)
	if err == nil {
		err = w.one(ctx, "SELECT count() FROM $.seals "+c.where(), &seals)
	}
	return seals, err
}

// Read implements feed.Source. Only events that their seal fixes are given, and
// a finding stands for those that are not there.
func (w *Warehouse) Read(ctx context.Context, text string, tenants []string) (batch feed.Batch, _ error) {
	c, err := parseCursor(text)
	if err != nil {
		return batch, err
	}
	seals, err := w.seals(ctx, fmt.Sprintf("%s ORDER BY position LIMIT %d", c.where(), batchSeals))
	if err != nil {
		return batch, err
	}
	batch.More = len(seals) == batchSeals
	var runs [][]storedSeal
	var size uint64
	for _, s := range seals {
		if size >= batchBytes {
			batch.More = true
			break
		}
		// Two consumers can each store a seal while a partition changes hands.
		repeated := c.Lanes[s.at.Lane] > s.at.Offset
		if c.Lanes[s.at.Lane] = s.at.Offset + 1; repeated || s.damage != nil || s.Count == s.previous.Count || len(tenants) > 0 && !slices.Contains(tenants, s.stream.Tenant) {
			continue
		}
		size += s.bytes
		if at := slices.IndexFunc(runs, func(run []storedSeal) bool { return run[len(run)-1].Head == s.previous.Head }); at >= 0 {
			runs[at] = append(runs[at], s)
		} else {
			runs = append(runs, []storedSeal{s})
		}
	}
	for _, run := range runs {
		if err := w.walk(ctx, run, false, func(s *storedSeal, candidates []candidate) error {
			events, err := w.sealed(s, candidates)
			for _, e := range events {
				batch.Events = append(batch.Events, feed.Event{Event: e, Host: s.stream.Origin, Tenant: s.stream.Tenant, Seal: s.Number})
			}
			if errors.Is(err, ErrIncomplete) && s.Time.After(w.keptSince()) {
				batch.Events = append(batch.Events, s.stream.finding(Missing, "%v", err).event(s.Time))
			}
			return nil
		}); err != nil {
			return batch, err
		}
	}
	err = w.readFindings(ctx, &c, tenants, &batch)
	batch.Cursor = c.String()
	return batch, err
}

func (w *Warehouse) readFindings(ctx context.Context, c *cursor, tenants []string, batch *feed.Batch) error {
	var f Finding
	var found time.Time
	query := fmt.Sprintf(`SELECT reason, host, tenant, session, message, found FROM $.finding_rows
		WHERE found > %s AND found < now64(9) - %d ORDER BY found LIMIT 1000 WITH TIES`, instant(time.Unix(0, c.Found)), int(findingsSettle.Seconds()))
	return w.each(ctx, query, []any{&f.Reason, &f.Host, &f.Tenant, &f.Session, &f.Message, &found}, func() error {
		if c.Found, batch.More = found.UnixNano(), true; len(tenants) == 0 || slices.Contains(tenants, f.Tenant) {
			batch.Events = append(batch.Events, f.event(found))
		}
		return nil
	})
}

func (f Finding) event(at time.Time) feed.Event {
	e := feed.Finding(f.id(), at, f.Reason, f.Message)
	e.Host, e.Tenant = f.Host, f.Tenant
	e.Stream, _ = record.ParseStreamID(f.Session) // it may name none
	return e
}
