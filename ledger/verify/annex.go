package verify

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/glassbox/glassbox/ledger/internal/archive"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
)

// maxRanges bounds the memory that an annex takes.
const maxRanges = 1 << 20

var (
	errNoErasure     = errors.New("its detail is marked erased, but no sealed erasure record says so")
	errTooManyRanges = fmt.Errorf("it is over the limit of %d erased ranges", maxRanges)
)

// span is the events from first to last, inclusive.
type span struct{ first, last uint64 }

// ranges is a set of sequence numbers.
type ranges []span

// merged returns the set sorted and without overlaps, as contain needs it.
func (r ranges) merged() ranges {
	slices.SortFunc(r, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	out := r[:0]
	for _, s := range r {
		if n := len(out); n > 0 && s.first <= out[n-1].last {
			out[n-1].last = max(out[n-1].last, s.last)
		} else {
			out = append(out, s)
		}
	}
	return out
}

func (r ranges) contain(seq uint64) bool {
	i := sort.Search(len(r), func(i int) bool { return r[i].last >= seq })
	return i < len(r) && r[i].first <= seq
}

// annex gathers the erasure records of an annex.
type annex struct {
	id, parent record.StreamID
	// ofParent and ofSelf are what the records name in each stream.
	ofParent, ofSelf ranges
	// claimed is the annex's own erased events. Their records come later.
	claimed []uint64
}

// add reads an erasure's reference: a stream, and then spans of it.
func (a *annex) add(ref []byte) error {
	const idSize, spanSize = len(record.StreamID{}), 16
	if len(ref) < idSize+spanSize || (len(ref)-idSize)%spanSize != 0 {
		return errors.New("it is an erasure that names no events")
	}
	target := &a.ofParent
	if id := record.StreamID(ref); id == a.id {
		target = &a.ofSelf
	} else if id != a.parent {
		return fmt.Errorf("it is an erasure in another stream, %s", id)
	}
	for b := range slices.Chunk(ref[idSize:], spanSize) {
		s := span{binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:])}
		if s.first > s.last {
			return errors.New("it is an erasure whose range runs backwards")
		}
		*target = append(*target, s)
	}
	if len(a.ofParent)+len(a.ofSelf) > maxRanges {
		return errTooManyRanges
	}
	return nil
}

func (a *annex) claimErased(seq uint64) error {
	if a.claimed = append(a.claimed, seq); len(a.claimed) > maxRanges {
		return errTooManyRanges
	}
	return nil
}

// checkAnnex verifies the annex of main, and returns what it erases there.
func checkAnnex(a *archive.Reader, log *checkpoint, main *stream) (*stream, ranges, error) {
	s, err := openStream(a, main.prefix+archive.AnnexPrefix, log)
	if err != nil {
		return nil, nil, err
	}
	derived := hash(annexDomain, main.charter.Stream[:])
	wanted := wire.Charter{
		Role: wire.Annex, Stream: record.StreamID(derived[:]), Origin: log.origin, Tenant: main.charter.Tenant,
		Parent: record.Anchor{Stream: main.charter.Stream, Hash: main.charterHash},
	}
	if s.charter != wanted {
		return nil, nil, faultf(s.prefix+archive.Charter, "it does not belong to this session's charter")
	}
	s.annex = &annex{id: wanted.Stream, parent: main.charter.Stream}
	if err := s.check(); err != nil {
		return nil, nil, err
	}
	own := s.annex.ofSelf.merged()
	for _, seq := range s.annex.claimed {
		if !own.contain(seq) {
			return nil, nil, &fault{s.place("event", seq), errNoErasure}
		}
	}
	return s, s.annex.ofParent.merged(), nil
}
