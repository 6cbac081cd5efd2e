package parcel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

const parcelMagic = "glassbox parcel 1\n"

var be = binary.BigEndian

// Parcel is one seal, the events that it adds, and all that proves them.
type Parcel struct {
	Checkpoint []byte
	Charter    Charter
	// Opening is seal 0, which vouches for the charter.
	Opening, Seal ProvenSeal
	// Previous is where the events begin.
	Previous Seal
	Events   []record.Event
}

// Encode returns the parcel's bytes.
func (p *Parcel) Encode() []byte {
	size := 4096
	for _, e := range p.Events {
		size += len(e.Encoded) + len(e.Detail) + 32
	}
	b := appendSized(appendSized(append(make([]byte, 0, size), parcelMagic...), p.Checkpoint), p.Charter.Encoded)
	b = append(p.Seal.appendTo(p.Opening.appendTo(b)), p.Previous.Encoded...)
	for _, e := range p.Events {
		b = appendDetail(appendHeader(b, e), e)
	}
	return b
}

func appendSized(b, field []byte) []byte {
	return append(be.AppendUint32(b, uint32(len(field))), field...)
}

func appendHeader(b []byte, e record.Event) []byte {
	return append(be.AppendUint16(b, uint16(len(e.Encoded))), e.Encoded...)
}

func appendDetail(b []byte, e record.Event) []byte {
	return append(append(wire.AppendDetailPrefix(b, e.State, len(e.Salt)+len(e.Detail)), e.Salt...), e.Detail...)
}

// input is what is left of a message. After its first error it yields nothing.
type input struct {
	rest []byte
	err  error
}

func (in *input) fail(err error) {
	if in.err == nil && err != nil {
		in.rest, in.err = nil, err
	}
}

func (in *input) take(n uint64) []byte {
	if n > uint64(len(in.rest)) {
		in.fail(errors.New("it is cut short"))
		return nil
	}
	taken := in.rest[:n:n]
	in.rest = in.rest[n:]
	return taken
}

func (in *input) number(size uint64) (n uint64) {
	for _, b := range in.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (in *input) seal() Seal {
	s, err := ParseSeal(in.take(wire.SealSize))
	in.fail(err)
	return s
}

func (in *input) provenSeal() ProvenSeal {
	s := ProvenSeal{Seal: in.seal(), Index: in.number(8)}
	for _, h := range in.hashes(in.number(1)) {
		s.Proof = append(s.Proof, record.Hash(h))
	}
	return s
}

// IsParcel reports whether data claims to be a parcel that this release reads.
func IsParcel(data []byte) bool { return bytes.HasPrefix(data, []byte(parcelMagic)) }

// Open returns a parcel whose every byte one of keys vouches for, but for one
// thing: that erased details were erased on the record. It keeps data.
func Open(data []byte, keys []verify.Key) (*Parcel, error) {
	if !IsParcel(data) {
		return nil, errors.New("it is not a version 1 parcel")
	}
	in := &input{rest: data[len(parcelMagic):]}
	p := &Parcel{Checkpoint: in.take(in.number(4))}
	charter, err := ParseCharter(in.take(in.number(4)))
	in.fail(err)
	if p.Charter, p.Opening, p.Seal, p.Previous = charter, in.provenSeal(), in.provenSeal(), in.seal(); in.err != nil {
		return nil, in.err
	}
	origin, tree, err := verify.Checkpoint(p.Checkpoint, keys)
	switch {
	case err != nil:
		return nil, fmt.Errorf("its checkpoint: %w", err)
	case !p.Opening.In(tree) || !p.Seal.In(tree):
		return nil, errors.New("its seals are not in the signed log")
	case origin != charter.Origin || !p.Opening.Opens(charter) || p.Seal.Stream != charter.Stream:
		return nil, errors.New("its charter is not the one that was sealed")
	case !p.Seal.Follows(p.Previous):
		return nil, fmt.Errorf("seal %d of %s does not follow from the one before it", p.Seal.Number, charter.Stream)
	}
	return p, p.readEvents(in)
}

func (p *Parcel) readEvents(in *input) error {
	const smallestEvent = 100
	head := p.Previous.Head
	p.Events = make([]record.Event, 0, min(p.Seal.Count-p.Previous.Count, uint64(len(in.rest))/smallestEvent))
	for seq := p.Previous.Count; seq < p.Seal.Count; seq++ {
		header, state, body := in.take(in.number(2)), record.DetailState(in.number(1)), in.take(in.number(4))
		salted := min(len(body), wire.SaltSize)
		e, err := ParseEvent(header, state, body[:salted], body[salted:])
		if in.fail(err); e.Stream != p.Charter.Stream || e.Seq != seq || e.Prev != head {
			in.fail(errors.New("it does not follow from the event before it"))
		}
		if in.err != nil {
			return fmt.Errorf("event %d of %s: %w", seq, p.Charter.Stream, in.err)
		}
		p.Events, head = append(p.Events, e), e.Hash
	}
	if head != p.Seal.Head || len(in.rest) > 0 {
		return fmt.Errorf("its events are not those that seal %d of %s fixed", p.Seal.Number, p.Charter.Stream)
	}
	return nil
}
