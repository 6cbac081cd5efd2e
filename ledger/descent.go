package ledger

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sort"

	"github.com/glassbox/glassbox/ledger/internal/archive"
	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/hostlog"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
)

// MaxGenerations is the most ancestors that a bundle can hold.
const MaxGenerations = 255

// Point is a signed seal of a session, from which others can descend.
type Point struct {
	record.Anchor
	// Count and Head are the chain's at that seal.
	Count uint64
	Head  record.Hash

	tenant string
}

// PointAfter returns a session's first seal that covers the event with this number.
func (l *Ledger) PointAfter(id record.StreamID, seq uint64) (Point, error) {
	s, err := l.snapshot(id)
	if err != nil {
		return Point{}, err
	}
	defer s.Close()
	number := uint64(sort.Search(int(s.Logged), func(i int) bool {
		seal, unread := s.At(uint64(i))
		err = errors.Join(err, unread)
		return seal.Count > seq
	}))
	if err != nil {
		return Point{}, err
	}
	if number == s.Logged || s.Charter.Role != wire.Session {
		return Point{}, fmt.Errorf("signed event %d of session %s %w", seq, id, ErrNotFound)
	}
	seal, err := s.At(number)
	return Point{record.Anchor{Stream: id, Seal: number, Hash: chain.SealHash(seal.Seal)}, seal.Count, seal.Head, s.Charter.Tenant}, err
}

// CreateChild is Create for a session whose charter names the point that it descends from, which must be its tenant's.
func (l *Ledger) CreateChild(ctx context.Context, tenant string, parent Point) (*Stream, error) {
	if parent.tenant != tenant {
		return nil, fmt.Errorf("session %s of tenant %s %w", parent.Stream, tenant, ErrNotFound)
	}
	return l.createSession(ctx, wire.Charter{Stream: record.NewStreamID(), Role: wire.Session, Origin: l.origin, Tenant: tenant, Parent: parent.Anchor})
}

// WriteDescent is WriteBundleWithout that adds each session from which this one descends, up to where the next began.
func (l *Ledger) WriteDescent(ctx context.Context, w io.Writer, id record.StreamID, withheld func(record.Event) bool) error {
	line, err := l.ancestors(id)
	if err != nil {
		line.Close() // those that were found before it
		return err
	}
	defer line.Close()
	return l.writeBundle(ctx, w, id, withheld, line)
}

// ancestor is a stream in which Logged ends at its child's anchor.
type ancestor struct {
	*cover
	erased spans
}

// ancestry begins with the parent.
type ancestry []ancestor

func (line ancestry) Close() {
	for _, a := range line {
		a.Close()
	}
}

func (l *Ledger) ancestors(id record.StreamID) (line ancestry, _ error) {
	child, err := l.snapshot(id)
	if err != nil {
		return nil, err
	}
	defer child.Close()
	if child.Charter.Role != wire.Session {
		return nil, nil
	}
	for wanted := child.Charter.Parent; wanted != (record.Anchor{}); {
		if len(line) == MaxGenerations {
			return line, fmt.Errorf("session %s has over %d ancestors, which no bundle holds", id, MaxGenerations)
		}
		erased := l.erasedIn(wanted.Stream) // Read first, so that the annex has it all.
		c, err := l.look(wanted.Stream)
		if errors.Is(err, ErrNotFound) {
			err = fmt.Errorf("%w: session %s, from which %s descends, is gone", ErrDamaged, wanted.Stream, id)
		}
		if err != nil {
			return line, err
		}
		line = append(line, ancestor{c, erased})
		if seal, err := c.stream.At(wanted.Seal); err != nil || c.stream.Logged <= wanted.Seal || chain.SealHash(seal.Seal) != wanted.Hash {
			return line, errors.Join(fmt.Errorf("%w: session %s lacks the seal from which %s descends", ErrDamaged, wanted.Stream, id), err)
		}
		c.stream.Logged, wanted = wanted.Seal+1, c.stream.Charter.Parent
	}
	return line, nil
}

// annexes may have grown since the child's last seal, and so need a newer checkpoint.
func (line ancestry) annexes() (all []*snapshot) {
	for _, a := range line {
		all = append(all, a.annex)
	}
	return all
}

func (l *Ledger) writeAncestors(b *archive.Writer, view *hostlog.View, line ancestry, withheld func(record.Event) bool) error {
	for i, a := range line {
		prefix, id := archive.AncestorPrefix(i+1), a.stream.Charter.Stream
		writeEvents(b, prefix, a.stream.Seals, a.erased, withheld)
		writeSeals(b, view, prefix, a.stream.Seals, nil)
		now, err := l.look(id)
		if err != nil {
			return err
		}
		now.Close()
		if now.annexSeals() > a.annexSeals() {
			return fmt.Errorf("%s was erased from while its descendant's bundle was written; try again", id)
		}
		if a.annexSeals() > 0 {
			writeEvents(b, prefix+archive.AnnexPrefix, a.annex.Seals, nil, withheld)
			writeSeals(b, view, prefix+archive.AnnexPrefix, a.annex.Seals, nil)
		}
	}
	return nil
}
