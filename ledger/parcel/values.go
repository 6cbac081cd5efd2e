// Package parcel is how a ledger travels. A parcel is one seal with its events,
// and a piece is a run of the host log. Each carries its own proof, so whoever
// has the host's key can check it with no other state. docs/ledger-format.md has
// the bytes. The package does no I/O, and all its input is hostile.
package parcel

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
)

// The roles of streams, as words.
const (
	RoleSession = "session"
	RoleTenant  = "tenant"
	RoleAnnex   = "annex"
	RoleHost    = "host"
)

var roles = map[wire.Role]string{wire.Session: RoleSession, wire.Tenant: RoleTenant, wire.Annex: RoleAnnex, wire.Host: RoleHost}

// Charter says whose a stream is.
type Charter struct {
	Encoded              []byte
	Hash                 record.Hash
	Stream, Parent       record.StreamID
	Role, Origin, Tenant string
}

// ParseCharter reads an encoded charter.
func ParseCharter(encoded []byte) (Charter, error) {
	c, err := wire.ParseCharter(encoded)
	if err == nil && c.Role == wire.Annex && c.Stream != chain.AnnexID(c.Parent.Stream) {
		err = errors.New("it is not its parent's annex")
	}
	return Charter{encoded, chain.Start(c).Head, c.Stream, c.Parent.Stream, roles[c.Role], c.Origin, c.Tenant}, err
}

// AnnexOf returns the id of the stream that holds a stream's erasures.
func AnnexOf(id record.StreamID) record.StreamID { return chain.AnnexID(id) }

// Seal fixes a stream's first Count events.
type Seal struct {
	Encoded          []byte
	Hash, Head, Prev record.Hash
	Stream           record.StreamID
	Number, Count    uint64
	Final            bool
	Time             time.Time
}

// ParseSeal reads an encoded seal.
func ParseSeal(encoded []byte) (Seal, error) {
	s, err := wire.ParseSeal(encoded)
	return Seal{encoded, chain.SealHash(s), s.Head, s.Prev, s.Stream, s.Number, s.Count, s.Final, time.Unix(0, s.Time).UTC()}, err
}

// Leaf is what stands for the seal in the host log.
func (s Seal) Leaf() []byte {
	parsed, _ := wire.ParseSeal(s.Encoded) // a zero seal has a leaf that no log holds
	return chain.Leaf(parsed)
}

// Follows reports whether s is the seal after previous. Seal 0 follows itself.
func (s Seal) Follows(previous Seal) bool {
	if s.Number == 0 {
		return s.Hash == previous.Hash && s.Count == 0
	}
	return s.Prev == previous.Hash && s.Stream == previous.Stream && s.Number == previous.Number+1 && s.Count >= previous.Count && !previous.Final
}

// Opens reports whether s is the seal that fixes a charter.
func (s Seal) Opens(c Charter) bool { return s.Number == 0 && s.Stream == c.Stream && s.Head == c.Hash }

// ProvenSeal is a seal with its place in the host log.
type ProvenSeal struct {
	Seal
	Index uint64
	Proof []record.Hash
}

// In reports whether the proof leads to a tree's root.
func (s ProvenSeal) In(tree tlog.Tree) bool {
	proof := make(tlog.RecordProof, len(s.Proof))
	for i, h := range s.Proof {
		proof[i] = tlog.Hash(h)
	}
	return s.Index < uint64(tree.N) && tlog.CheckRecord(proof, tree.N, tree.Hash, int64(s.Index), tlog.RecordHash(s.Leaf())) == nil
}

func (s ProvenSeal) appendTo(b []byte) []byte {
	return wire.AppendProvenSeal(b, s.Encoded, s.Index, s.Proof)
}

// ParseEvent makes an event of its sealed bytes, which it keeps. If only the
// detail is wrong, the error comes with the event.
func ParseEvent(header []byte, state record.DetailState, salt, detail []byte) (record.Event, error) {
	var h wire.Header
	if err := h.Parse(header); err != nil {
		return record.Event{}, err
	}
	e := record.Event{Header: h.Record(), Encoded: header, Hash: chain.EventHash(header), State: state}
	switch {
	case state == record.Erased && len(salt)+len(detail) == 0:
	case state != record.Present:
		return e, errors.New("its detail is neither present nor erased")
	case len(salt) != wire.SaltSize || chain.Commitment(salt, detail) != h.Commitment:
		return e, errors.New("its detail is not the one that its header commits to")
	default:
		e.Salt, e.Detail = salt, detail
	}
	return e, nil
}

// Erasure names events whose details are erased, from First to Last inclusive.
type Erasure struct {
	Stream      record.StreamID
	First, Last uint64
}

// Erasures returns what an event of the stream with charter c erases.
func (c Charter) Erasures(e record.Event) (all []Erasure) {
	const idSize, spanSize = 16, 16
	if c.Role != RoleAnnex || e.Kind != event.Erasure || len(e.Ref) < idSize || (len(e.Ref)-idSize)%spanSize != 0 {
		return nil
	}
	target := record.StreamID([]byte(e.Ref))
	for span := range slices.Chunk([]byte(e.Ref[idSize:]), spanSize) {
		if target == c.Stream || target == c.Parent {
			all = append(all, Erasure{target, binary.BigEndian.Uint64(span), binary.BigEndian.Uint64(span[8:])})
		}
	}
	return all
}

// Covers reports whether the erasure names an event.
func (r Erasure) Covers(e record.Event) bool {
	return r.Stream == e.Stream && r.First <= e.Seq && e.Seq <= r.Last
}
