package review

import (
	"iter"
	"math/bits"
)

// bitset is a set of events, by number.
type bitset []uint64

func newBitset(events int) bitset { return make(bitset, (events+63)/64) }

func (b bitset) add(seq uint64) { b[seq/64] |= 1 << (seq % 64) }

// next returns the least member from a number on.
func (b bitset) next(from uint64) (uint64, bool) {
	for ; from/64 < uint64(len(b)); from += 64 - from%64 {
		if rest := b[from/64] >> (from % 64); rest != 0 {
			return from + uint64(bits.TrailingZeros64(rest)), true
		}
	}
	return 0, false
}

// below counts the members that are less than seq.
func (b bitset) below(seq uint64) (n uint64) {
	for _, word := range b {
		if seq < 64 {
			return n + uint64(bits.OnesCount64(word&(1<<seq-1)))
		}
		n, seq = n+uint64(bits.OnesCount64(word)), seq-64
	}
	return n
}

// after yields the members in order, but for the first skip.
func (b bitset) after(skip uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for i, word := range b {
			if n := uint64(bits.OnesCount64(word)); n <= skip {
				skip -= n
				continue
			}
			for ; skip > 0; skip-- {
				word &= word - 1
			}
			for ; word != 0; word &= word - 1 {
				if !yield(uint64(i*64 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}
