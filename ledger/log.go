package ledger

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/glassbox/glassbox/ledger/internal/hostlog"
	"github.com/glassbox/glassbox/ledger/internal/store"
	"github.com/glassbox/glassbox/ledger/parcel"
	"github.com/glassbox/glassbox/ledger/record"
)

// Log is the host log at one checkpoint. It orders the seals of all streams,
// so one number is a cursor into the whole ledger. It is for one goroutine.
type Log struct {
	ledger *Ledger
	view   *hostlog.View
}

// ReadLog returns the log at its newest checkpoint.
func (l *Ledger) ReadLog() (*Log, error) {
	view, err := hostlog.Read(l.path(logFolder))
	return &Log{l, view}, err
}

// Origin is the log's name.
func (g *Log) Origin() string { return g.ledger.origin }

// Size is the number of leaves.
func (g *Log) Size() uint64 { return uint64(g.view.Tree().N) }

// Piece returns the leaves from one index up to another.
func (g *Log) Piece(from, to uint64) (*parcel.Piece, error) {
	return parcel.CutPiece(g.view.Checkpoint, g.view.Tree(), g.view, from, to)
}

// SealTime returns when the seal at an index was made, or zero if it cannot be read.
func (g *Log) SealTime(index uint64) (made time.Time) {
	_, _ = g.Parcel(index, func(p *parcel.Parcel) bool {
		made = p.Seal.Time
		return false
	})
	return made
}

// Parcel returns the seal at an index with its events, or nil if wanted refuses
// the parcel without them. ErrDamaged means that it cannot be had.
func (g *Log) Parcel(index uint64, wanted func(*parcel.Parcel) bool) (*parcel.Parcel, error) {
	p, err := g.parcel(index, wanted)
	if errors.Is(err, ErrDamaged) {
		// A detail that is erased while it is being read looks damaged, once.
		return g.parcel(index, wanted)
	}
	return p, err
}

func (g *Log) parcel(index uint64, wanted func(*parcel.Parcel) bool) (*parcel.Parcel, error) {
	seals, p, err := g.find(index)
	if errors.Is(err, ErrDamaged) && index >= g.ledger.mendedTo.Load() {
		file, failed := g.ledger.openHints()
		if failed != nil {
			return nil, failed
		}
		if failed = errors.Join(g.ledger.mendHints(g.view, file), file.Close()); failed != nil {
			return nil, failed
		}
		seals, p, err = g.find(index)
	}
	if err != nil {
		return nil, err
	}
	defer seals.Close()
	if !wanted(p) {
		return nil, nil
	}
	end, err := seals.At(p.Seal.Number)
	if err == nil {
		erased := g.ledger.erasedIn(seals.Charter.Stream)
		err = seals.Events(p.Previous.Count, end.At, func(e record.Event) bool {
			p.Events = append(p.Events, erased.blank(e))
			return true
		})
	}
	return p, err
}

func (g *Log) find(index uint64) (_ *store.Seals, p *parcel.Parcel, err error) {
	file, err := g.ledger.openHints()
	if err != nil {
		return nil, nil, err
	}
	at, err := file.read(index)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, nil, err
	}
	if at == (hint{}) {
		return nil, nil, fmt.Errorf("%w: no stream has the seal at entry %d of the host log", ErrDamaged, index)
	}
	seals, err := store.OpenSeals(g.ledger.streamDir(at.stream))
	if err != nil {
		return nil, nil, err
	}
	// The seals of a new stream are in the log a moment before they know where.
	opening := index - at.seal
	if seals.Logged > 0 {
		opening, err = seals.LeafIndex(0)
	}
	p = &parcel.Parcel{Checkpoint: g.view.Checkpoint}
	var failures [4]error
	p.Charter, failures[0] = parcel.ParseCharter(seals.Charter.Encode())
	p.Previous, failures[1] = readSeal(seals, max(at.seal, 1)-1)
	p.Seal, failures[2] = g.prove(seals, at.seal, index)
	if p.Opening = p.Seal; at.seal > 0 {
		p.Opening, failures[3] = g.prove(seals, 0, opening)
	}
	if err := errors.Join(err, errors.Join(failures[:]...)); err != nil {
		seals.Close()
		return nil, nil, err
	}
	return seals, p, nil
}

func readSeal(seals *store.Seals, number uint64) (parcel.Seal, error) {
	seal, err := seals.At(number)
	if err != nil {
		return parcel.Seal{}, err
	}
	return parcel.ParseSeal(seal.Encode())
}

func (g *Log) prove(seals *store.Seals, number, index uint64) (proven parcel.ProvenSeal, err error) {
	if proven.Seal, err = readSeal(seals, number); err != nil {
		return proven, err
	}
	proven.Proof, err = g.view.Prove(index, proven.Leaf())
	if _, unread := errors.AsType[*fs.PathError](err); unread {
		return proven, err // The seal may well be sound, and must not be passed over.
	} else if err != nil {
		return proven, fmt.Errorf("%w: seal %d of %s cannot be proved: %w", ErrDamaged, number, proven.Stream, err)
	}
	proven.Index = index
	return proven, nil
}
