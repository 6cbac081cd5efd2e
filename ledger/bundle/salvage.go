package bundle

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync"

	"github.com/glassbox/glassbox/ledger/internal/archive"
	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
)

const (
	// markEvery is how many events lie between the places that reading can start from.
	markEvery = 256
	// These are package archive's bounds, which a file that it refuses has not been held to.
	maxDirectory            = 512 << 10
	freeExpansion, maxRatio = 64 << 20, 100
)

// Remains is what is legible of a bundle, whole or not. It checks no hash and no
// link, so it is only for showing beside a verdict. It is safe for concurrent use.
type Remains struct {
	// Stream and Tenant are zero if the charter is illegible.
	Stream record.StreamID
	Tenant string
	// Compressed means that each call of Events must inflate all that comes before.
	Compressed bool

	r       io.ReaderAt
	size    int64
	members map[string]*zip.File
	// damage is what is wrong with the zip file, if anything.
	damage error

	mu    sync.Mutex
	marks []mark
}

// mark is where an event's frames begin.
type mark struct{ headers, details int64 }

// Salvage fails only if r cannot be read, or is no bundle. r must stay open while it is used.
func Salvage(r io.ReaderAt, size int64) (*Remains, error) {
	_, damage := archive.Open(r, size)
	if damage = classify(damage); damage != nil && !errors.Is(damage, ErrDamaged) {
		return nil, damage
	}
	b := &Remains{r: r, size: size, members: map[string]*zip.File{}, damage: damage, marks: []mark{{}}}
	directory := &rationed{r, maxDirectory}
	if z, _ := zip.NewReader(directory, size); z != nil { // damage says why not.
		for _, f := range z.File {
			b.members[f.Name] = f
			b.Compressed = b.Compressed || f.Method != zip.Store && (f.Name == archive.Headers || f.Name == archive.Details)
		}
	}
	directory.left = -1
	if member, err := b.open(archive.Charter, 0); err == nil {
		encoded, _ := io.ReadAll(io.LimitReader(member, wire.MaxCharter)) // One that is cut short fails to parse.
		if charter, err := wire.ParseCharter(encoded); err == nil {
			b.Stream, b.Tenant = charter.Stream, charter.Tenant
		}
	}
	return b, nil
}

// rationed reads only so many bytes, unless left is negative.
type rationed struct {
	io.ReaderAt
	left int
}

func (r *rationed) ReadAt(p []byte, offset int64) (int, error) {
	if r.left >= 0 {
		if len(p) > r.left {
			return 0, errors.New("its list of members is far too long")
		}
		r.left -= len(p)
	}
	return r.ReaderAt.ReadAt(p, offset)
}

func (b *Remains) open(name string, from int64) (io.Reader, error) {
	f := b.members[name]
	switch {
	case f == nil:
		return nil, b.damage
	case f.UncompressedSize64 > freeExpansion+maxRatio*uint64(b.size):
		return nil, fmt.Errorf("member %q would expand out of all proportion", name)
	case f.Method == zip.Store:
		start, err := f.DataOffset()
		return io.NewSectionReader(b.r, start+from, int64(f.UncompressedSize64)-from), err
	}
	member, err := f.Open() // It holds nothing but memory, so it needs no Close.
	if err == nil {
		_, err = io.CopyN(io.Discard, member, from)
	}
	return member, err
}

// Events yields the events from a place on, and ends with an error where no more
// can be read. They are numbered by their place, whatever their headers say.
func (b *Remains) Events(from uint64) iter.Seq2[record.Event, error] {
	return func(yield func(record.Event, error) bool) {
		if err := b.events(from, yield); err != nil {
			yield(record.Event{}, err)
		}
	}
}

func (b *Remains) events(from uint64, yield func(record.Event, error) bool) error {
	b.mu.Lock()
	nearest := min(from/markEvery, uint64(len(b.marks)-1))
	at := b.marks[nearest]
	b.mu.Unlock()
	headerBytes, err := b.open(archive.Headers, at.headers)
	if err != nil {
		return err
	}
	detailBytes, err := b.open(archive.Details, at.details)
	if err != nil {
		return err
	}
	headers, details := wire.NewFrames(headerBytes), wire.NewFrames(detailBytes)
	for seq := nearest * markEvery; ; seq++ {
		if seq%markEvery == 0 {
			b.note(seq/markEvery, at)
		}
		var h wire.Header
		encoded, err := headers.Header()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = h.Parse(encoded)
		}
		if err != nil {
			return fmt.Errorf("the header of event %d cannot be read: %w", seq, err)
		}
		state, body, err := details.Detail()
		if err != nil {
			return fmt.Errorf("the detail of event %d cannot be read: %w", seq, err)
		}
		at = mark{at.headers + int64(wire.HeaderPrefix+len(encoded)), at.details + int64(wire.DetailPrefix+len(body))}
		if seq < from {
			continue
		}
		e := record.Event{Header: h.Record(), Encoded: slices.Clone(encoded), Hash: chain.EventHash(encoded), State: state}
		if e.Stream, e.Seq = b.Stream, seq; state == record.Present {
			body = slices.Clone(body)
			e.Salt, e.Detail = body[:wire.SaltSize:wire.SaltSize], body[wire.SaltSize:]
		}
		if !yield(e, nil) {
			return nil
		}
	}
}

func (b *Remains) note(number uint64, at mark) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if number == uint64(len(b.marks)) {
		b.marks = append(b.marks, at)
	}
}
