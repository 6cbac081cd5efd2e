package warehouse

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/glassbox/glassbox/ledger/parcel"
	"github.com/glassbox/glassbox/ledger/record"
)

// storedSeal is a row of seals, parsed.
type storedSeal struct {
	parcel.Seal
	stream   stream
	previous parcel.Seal
	leaf     uint64
	bytes    uint64
	at       Position
	// damage says why the row cannot be the one that ingest wrote.
	damage error
}

// Position is a message's place in Kafka.
type Position struct {
	// Lane is TOPIC/PARTITION.
	Lane   string
	Offset uint64
}

// seals returns the rows that the rest of a query picks.
func (w *Warehouse) seals(ctx context.Context, rest string) (all []storedSeal, _ error) {
	var s storedSeal
	var charter, previous, seal, session, tenant, host string
	var number uint64
	var began, made time.Time
	targets := []any{&began, &made, &charter, &previous, &seal, &session, &number, &tenant, &host, &s.stream.recency, &s.leaf, &s.bytes, &s.at.Lane, &s.at.Offset}
	err := w.each(ctx, "SELECT began, time, charter, previous, seal, session, number, tenant, host, recency, leaf, bytes, lane, position FROM $.seals "+rest, targets, func() error {
		var failures [3]error
		s.stream.Charter, failures[0] = parcel.ParseCharter([]byte(charter))
		s.previous, failures[1] = parcel.ParseSeal([]byte(previous))
		s.Seal, failures[2] = parcel.ParseSeal([]byte(seal))
		s.stream.session, s.damage = s.Stream.String(), errors.Join(failures[:]...)
		if s.damage == nil && (!s.Follows(s.previous) || s.Stream != s.stream.Stream || !began.Equal(s.previous.Time) || !made.Equal(s.Time) ||
			session != s.stream.session || number != s.Number || tenant != s.stream.Tenant || host != s.stream.Origin) {
			s.damage = errors.New("its columns do not agree")
		}
		s.stream.session = session // A finding names the session under which the row is filed.
		all = append(all, s)
		return nil
	})
	return all, err
}

// history returns a stream's seals from 0 on, as far as they follow each other.
// Of two histories, it is the one that arrived first. If later seals are there
// but cannot be reached, the error is ErrIncomplete. Any terms narrow the rows.
func (w *Warehouse) history(ctx context.Context, id record.StreamID, terms ...string) (chain []storedSeal, _ error) {
	where := strings.Join(append(terms, "session = "+quoted(id)), " AND ")
	all, err := w.seals(ctx, "WHERE "+where+" ORDER BY number, arrived, position")
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("session %s is %w", id, ErrNotFound)
	}
	for _, s := range all {
		switch {
		case s.damage != nil:
		case chain == nil && s.Opens(s.stream.Charter):
			s.stream = newStream(s.stream.Charter, s.Seal)
			chain = append(chain, s)
		case chain != nil && s.Number > 0 && s.Follows(chain[len(chain)-1].Seal):
			s.stream = chain[0].stream
			chain = append(chain, s)
		}
	}
	if last := all[len(all)-1]; last.Number >= uint64(len(chain)) {
		return chain, fmt.Errorf("%w: seal %d of %s is missing; 'glassbox pipeline replay' on its host sends it again", ErrIncomplete, len(chain), id)
	}
	return chain, nil
}

// Owner returns whose a session is.
func (w *Warehouse) Owner(ctx context.Context, id record.StreamID) (host, tenant string, _ error) {
	first, err := w.history(ctx, id, "number = 0")
	if err == nil && first[0].stream.Role != parcel.RoleSession {
		err = fmt.Errorf("session %s is %w", id, ErrNotFound)
	}
	if err != nil {
		return "", "", err
	}
	return first[0].stream.Origin, first[0].stream.Tenant, nil
}
