package ledger

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sort"

	"github.com/glassbox/glassbox/ledger/record"
)

// Span is a stream's events from First to Last, inclusive.
type Span struct{ First, Last uint64 }

// spans is a set of events: in order, and without overlaps.
type spans []Span

func setOf(all []Span) (set spans) {
	for _, s := range slices.SortedFunc(slices.Values(all), func(a, b Span) int { return cmp.Compare(a.First, b.First) }) {
		set = set.with(s)
	}
	return set
}

// with adds a span that begins no earlier than any in the set.
func (set spans) with(s Span) spans {
	if n := len(set) - 1; n >= 0 && (s.First <= set[n].Last || s.First-1 == set[n].Last) {
		set[n].Last = max(set[n].Last, s.Last)
		return set
	}
	return append(set, s)
}

func (set spans) contain(seq uint64) bool {
	i := sort.Search(len(set), func(i int) bool { return set[i].Last >= seq })
	return i < len(set) && set[i].First <= seq
}

func (set spans) count() (n uint64) {
	for _, s := range set {
		n += s.Last - s.First + 1
	}
	return n
}

// spansPerReference is what fits in a header, after the stream's id.
const spansPerReference = 14

// reference names the set as an erasure does.
func (set spans) reference(stream record.StreamID) string {
	ref := stream[:]
	for _, s := range set {
		ref = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(ref, s.First), s.Last)
	}
	return string(ref)
}
