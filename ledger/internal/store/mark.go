package store

import (
	"bytes"
	"io"

	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/record"
)

const markSize = 8 + 32 + checksumSize

// EncodeMark returns the note by which a session's owner tells other processes
// how many events are durable. It is written after their fsync and never synced
// itself, so it is a floor.
func EncodeMark(at chain.Position) []byte {
	return append(magic("open"), withChecksum(append(be.AppendUint64(nil, at.Count), at.Head[:]...))...)
}

// ReadMark returns the Count and Head of a mark, or zeros if there is none.
func ReadMark(r io.ReaderAt) (chain.Position, error) {
	first := magic("open")
	b := make([]byte, len(first)+markSize)
	// A read that overlaps the owner's write can be torn; the next is not.
	for range 3 {
		n, err := r.ReadAt(b, 0)
		if isIOError(err) {
			return chain.Position{}, err
		}
		if mark, ok := bytes.CutPrefix(b, first); ok && n == len(b) && checksumHolds(mark) {
			return chain.Position{Count: be.Uint64(mark), Head: record.Hash(mark[8:])}, nil
		}
	}
	return chain.Position{}, nil
}
