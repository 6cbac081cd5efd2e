// Package chain is the writer's side of the ledger's hashing: it links events
// into a chain and follows one back. It touches no files. The verifier does
// not use it.
package chain

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
)

// Domains keep a hash of one kind of value from standing for another.
var (
	charterDomain = []byte("glassbox/v1/charter\x00")
	eventDomain   = []byte("glassbox/v1/event\x00")
	detailDomain  = []byte("glassbox/v1/detail\x00")
	sealDomain    = []byte("glassbox/v1/seal\x00")
	tagDomain     = []byte("glassbox/v1/tag\x00")
	annexDomain   = []byte("glassbox/v1/annex\x00")
)

func sum(domain, data []byte) (h record.Hash) {
	d := sha256.New()
	d.Write(domain)
	d.Write(data)
	d.Sum(h[:0])
	return h
}

// Start returns the position of a stream that has no events yet.
func Start(c wire.Charter) Position { return Position{Head: sum(charterDomain, c.Encode())} }

// EventHash returns the hash of an encoded header.
func EventHash(header []byte) record.Hash { return sum(eventDomain, header) }

// Commitment returns what a header holds for a detail.
func Commitment(salt, detail []byte) (h record.Hash) {
	d := sha256.New()
	d.Write(detailDomain)
	d.Write(salt)
	d.Write(detail)
	d.Sum(h[:0])
	return h
}

// SealHash returns the hash of a seal.
func SealHash(s wire.Seal) record.Hash { return sum(sealDomain, s.Encode()) }

// Leaf returns what stands for a seal in the host log.
func Leaf(s wire.Seal) []byte {
	tag, hash := sum(tagDomain, binary.BigEndian.AppendUint64(s.Stream[:], s.Number)), SealHash(s)
	return append(append([]byte{wire.Version}, tag[:]...), hash[:]...)
}

// AnnexID returns the id that a stream's annex has, if it has one.
func AnnexID(id record.StreamID) record.StreamID {
	h := sum(annexDomain, id[:])
	return record.StreamID(h[:])
}
