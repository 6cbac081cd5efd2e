// Package bundle reads the events of a bundle, in bounded memory whatever the
// file holds. It notices damage, but checks no signature: only package verify
// says whether a bundle can be trusted. It builds on every platform.
package bundle

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/glassbox/glassbox/ledger/internal/archive"
	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
)

var (
	// ErrNotBundle means that the file is something else altogether.
	ErrNotBundle = archive.ErrNotBundle
	// ErrDamaged means that the file is a bundle, but not as it was written.
	ErrDamaged = errors.New("the bundle is damaged or altered")
)

// Bundle is an opened bundle. Its fields are what the bundle says of itself.
type Bundle struct {
	Stream         record.StreamID
	Tenant, Origin string
	// OfTenant means that it is a tenant's own stream.
	OfTenant bool
	// Count is how many events are sealed, and Closed whether for good.
	Count  uint64
	Closed bool

	archive *archive.Reader
	// prefix begins the names of the stream's members.
	prefix string
	start  chain.Position
	head   record.Hash
}

// Open reads a bundle's charter and seals. r must stay open while it is used.
func Open(r io.ReaderAt, size int64) (*Bundle, error) {
	a, err := archive.Open(r, size)
	if err != nil {
		return nil, classify(err)
	}
	b, err := open(a, "")
	return b, classify(err)
}

// Annex returns the stream that records the bundle's erasures, or nil if it has none.
func (b *Bundle) Annex() (*Bundle, error) {
	prefix := b.prefix + archive.AnnexPrefix
	if !b.archive.Has(prefix + archive.Charter) {
		return nil, nil
	}
	annex, err := open(b.archive, prefix)
	return annex, classify(err)
}

func classify(err error) error {
	if _, failed := errors.AsType[*archive.ReadError](err); failed || err == nil || errors.Is(err, ErrNotBundle) {
		return err
	}
	return fmt.Errorf("%w: %w; get a new copy", ErrDamaged, err)
}

func open(a *archive.Reader, prefix string) (*Bundle, error) {
	encoded, err := a.ReadSmall(prefix+archive.Charter, wire.MaxCharter)
	if err != nil {
		return nil, err
	}
	charter, err := wire.ParseCharter(encoded)
	if err != nil {
		return nil, fmt.Errorf("charter: %w", err)
	}
	last, err := lastSeal(a, prefix)
	if err != nil {
		return nil, err
	}
	return &Bundle{
		Stream: charter.Stream, Tenant: charter.Tenant, Origin: charter.Origin, Count: last.Count, Closed: last.Final,
		OfTenant: charter.Role == wire.Tenant, archive: a, prefix: prefix, start: chain.Start(charter), head: last.Head,
	}, nil
}

func lastSeal(a *archive.Reader, prefix string) (last wire.Seal, err error) {
	member, err := a.Open(prefix + archive.Seals)
	if err != nil {
		return last, err
	}
	seals := bufio.NewReader(member)
	for number := 0; ; number++ {
		next, err := wire.ReadProvenSeal(seals)
		if errors.Is(err, io.EOF) && number > 0 {
			return last, nil
		}
		if err != nil {
			return last, fmt.Errorf("seal %d: %w", number, err)
		}
		last = next.Seal
	}
}

// Events yields the events in order. If it meets damage it ends with an error.
func (b *Bundle) Events() iter.Seq2[record.Event, error] {
	return func(yield func(record.Event, error) bool) {
		if err := b.events(yield); err != nil {
			yield(record.Event{}, classify(err))
		}
	}
}

func (b *Bundle) events(yield func(record.Event, error) bool) error {
	headers, err := b.archive.Open(b.prefix + archive.Headers)
	if err != nil {
		return err
	}
	details, err := b.archive.Open(b.prefix + archive.Details)
	if err != nil {
		return err
	}
	r := chain.NewReader(b.Stream, b.start, headers, details)
	wanted := true
	err = r.Until(b.Count, b.head, func(e record.Event) bool {
		wanted = yield(e, nil)
		return wanted
	})
	if err != nil || !wanted {
		return err
	}
	return r.End()
}
