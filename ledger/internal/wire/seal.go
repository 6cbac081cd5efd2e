package wire

import (
	"errors"
	"fmt"
	"io"

	"github.com/glassbox/glassbox/ledger/record"
)

// SealSize is the length of an encoded seal.
const SealSize = 1 + 16 + 8 + 1 + 8 + 8 + 32 + 32 + SaltSize

// maxProof is the depth of a tree of 2^63 leaves.
const maxProof = 63

// Seal fixes a stream's length and chain head.
type Seal struct {
	Stream record.StreamID
	Number uint64
	Final  bool
	Time   int64
	Count  uint64
	// Head is the hash of event Count-1, or of the charter if Count is 0.
	Head record.Hash
	// Prev is the hash of the seal before, and zero in seal 0.
	Prev record.Hash
	Salt [SaltSize]byte
}

// Encode returns the bytes that are hashed and stored.
func (s Seal) Encode() []byte {
	b := append(make([]byte, 0, SealSize), Version)
	b = be.AppendUint64(append(b, s.Stream[:]...), s.Number)
	var flags byte
	if s.Final {
		flags = 1
	}
	b = be.AppendUint64(append(b, flags), uint64(s.Time))
	b = be.AppendUint64(b, s.Count)
	return append(append(append(b, s.Head[:]...), s.Prev[:]...), s.Salt[:]...)
}

// ParseSeal is the inverse of Encode.
func ParseSeal(b []byte) (Seal, error) {
	if len(b) != SealSize || b[0] != Version || b[25] > 1 {
		return Seal{}, errors.New("it is not a version 1 seal")
	}
	return Seal{
		Stream: record.StreamID(b[1:]), Number: be.Uint64(b[17:]), Final: b[25] == 1,
		Time: int64(be.Uint64(b[26:])), Count: be.Uint64(b[34:]),
		Head: record.Hash(b[42:]), Prev: record.Hash(b[74:]), Salt: [SaltSize]byte(b[106:]),
	}, nil
}

// ProvenSeal is a seal as a bundle holds it, with its place in the host log.
type ProvenSeal struct {
	Seal
	Encoded []byte
	Index   uint64
	Proof   []record.Hash
}

// AppendProvenSeal encodes one entry of a bundle's seals.
func AppendProvenSeal(b, seal []byte, index uint64, proof []record.Hash) []byte {
	b = append(be.AppendUint64(append(b, seal...), index), byte(len(proof)))
	for _, h := range proof {
		b = append(b, h[:]...)
	}
	return b
}

// ReadProvenSeal reads the next entry, or returns io.EOF if there is none.
func ReadProvenSeal(r io.Reader) (p ProvenSeal, err error) {
	b := make([]byte, SealSize+8+1)
	if _, err := io.ReadFull(r, b); err != nil {
		return p, err
	}
	p.Encoded, p.Index = b[:SealSize], be.Uint64(b[SealSize:])
	if p.Seal, err = ParseSeal(p.Encoded); err != nil {
		return p, err
	}
	hashes := b[SealSize+8]
	if hashes > maxProof {
		return p, fmt.Errorf("its proof has %d hashes, over the limit of %d", hashes, maxProof)
	}
	p.Proof = make([]record.Hash, hashes)
	for i := range p.Proof {
		if _, err := io.ReadFull(r, p.Proof[i][:]); err != nil {
			return p, midFrame(err)
		}
	}
	return p, nil
}
