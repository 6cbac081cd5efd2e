package parcel

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/ledger/verify"
)

const pieceMagic = "glassbox piece 1\n"

// MaxPiece is the most leaves in one piece.
const MaxPiece = 8192

// Piece is a run of the host log. With all pieces, one can prove any seal under
// any checkpoint, and name each seal that one lacks, after the host is gone.
type Piece struct {
	Checkpoint []byte
	From       uint64
	// Frontier holds the roots of the full subtrees before From, the largest first.
	Frontier []tlog.Hash
	Leaves   []tlog.Hash
	// Proof shows that the checkpoint's tree extends the one that ends with Leaves.
	Proof tlog.TreeProof
}

// FrontierIndexes returns where a log stores the Frontier.
func (p *Piece) FrontierIndexes() (indexes []int64) {
	for level := 62; level >= 0; level-- {
		if above := int64(p.From) >> level; above&1 == 1 {
			indexes = append(indexes, tlog.StoredHashIndex(level, above-1))
		}
	}
	return indexes
}

// CutPiece takes the leaves from one index up to another out of a log.
func CutPiece(checkpoint []byte, tree tlog.Tree, log tlog.HashReader, from, to uint64) (*Piece, error) {
	if from >= to || to > uint64(tree.N) || to-from > MaxPiece {
		return nil, fmt.Errorf("a log of %d entries has no piece from %d to %d", tree.N, from, to)
	}
	p := &Piece{Checkpoint: checkpoint, From: from}
	indexes := p.FrontierIndexes()
	frontier := len(indexes)
	for index := from; index < to; index++ {
		indexes = append(indexes, tlog.StoredHashIndex(0, int64(index)))
	}
	hashes, err := log.ReadHashes(indexes)
	if err != nil {
		return nil, err
	}
	p.Frontier, p.Leaves = hashes[:frontier], hashes[frontier:]
	p.Proof, err = tlog.ProveTree(tree.N, int64(to), log)
	return p, err
}

// Encode returns the piece's bytes.
func (p *Piece) Encode() []byte {
	b := be.AppendUint64(appendSized([]byte(pieceMagic), p.Checkpoint), p.From)
	b = append(be.AppendUint32(b, uint32(len(p.Leaves))), byte(len(p.Proof)))
	for _, h := range slices.Concat(p.Frontier, p.Leaves, p.Proof) {
		b = append(b, h[:]...)
	}
	return b
}

func (in *input) hashes(count uint64) (all []tlog.Hash) {
	for h := range slices.Chunk(in.take(count*tlog.HashSize), tlog.HashSize) {
		all = append(all, tlog.Hash(h))
	}
	return all
}

// IsPiece reports whether data claims to be a piece that this release reads.
func IsPiece(data []byte) bool { return bytes.HasPrefix(data, []byte(pieceMagic)) }

// ParsePiece reads a piece. Check it before believing it.
func ParsePiece(data []byte) (*Piece, error) {
	if !IsPiece(data) {
		return nil, errors.New("it is not a version 1 piece")
	}
	in := &input{rest: data[len(pieceMagic):]}
	p := &Piece{Checkpoint: in.take(in.number(4)), From: in.number(8)}
	leaves, proof := in.number(4), in.number(1)
	p.Frontier, p.Leaves, p.Proof = in.hashes(uint64(bits.OnesCount64(p.From))), in.hashes(leaves), in.hashes(proof)
	if len(in.rest) > 0 || leaves == 0 || leaves > MaxPiece {
		in.fail(errors.New("its fields do not add up to its length"))
	}
	return p, in.err
}

// Checked is what a piece proves.
type Checked struct {
	Origin string
	Tree   tlog.Tree
	// Hashes are those that its leaves add to the log, from the stored index First on.
	First  int64
	Hashes []tlog.Hash
}

// Check proves a piece against its checkpoint, which one of keys must have signed.
func (p *Piece) Check(keys []verify.Key) (c Checked, err error) {
	if c.Origin, c.Tree, err = verify.Checkpoint(p.Checkpoint, keys); err != nil {
		return c, fmt.Errorf("its checkpoint: %w", err)
	}
	to := p.From + uint64(len(p.Leaves))
	if p.From >= to || to > uint64(c.Tree.N) {
		return c, errors.New("it lies beyond its checkpoint")
	}
	c.First = tlog.StoredHashIndex(0, int64(p.From))
	frontier := p.FrontierIndexes()
	known := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, index := range indexes {
			if index >= c.First {
				hashes = append(hashes, c.Hashes[index-c.First])
			} else {
				hashes = append(hashes, p.Frontier[slices.Index(frontier, index)])
			}
		}
		return hashes, nil
	})
	for i, leaf := range p.Leaves {
		added, _ := tlog.StoredHashesForRecordHash(int64(p.From)+int64(i), leaf, known) // known cannot fail
		c.Hashes = append(c.Hashes, added...)
	}
	root, _ := tlog.TreeHash(int64(to), known)
	if tlog.CheckTree(p.Proof, c.Tree.N, c.Tree.Hash, int64(to), root) != nil {
		return c, fmt.Errorf("entries %d to %d are not those of the signed log", p.From, to-1)
	}
	return c, nil
}
