package verify

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/glassbox/glassbox/ledger/internal/archive"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
)

// maxKinds bounds the memory that counting takes.
const maxKinds = 4096

// tally counts events of some sort, and remembers the first.
type tally struct{ n, first uint64 }

func (t *tally) add(seq uint64) {
	if t.n == 0 {
		t.first = seq
	}
	t.n++
}

// stream walks one stream's seals and events together.
type stream struct {
	prefix           string
	log              *checkpoint
	charter          wire.Charter
	charterHash      record.Hash
	seals            io.Reader
	headers, details *wire.Frames
	// pinned is the seal that a receipt names.
	pinned *wire.Seal
	// erasures holds the events whose erasure is on record.
	erasures ranges
	// annex is set if this stream is one.
	annex *annex

	events, sealCount uint64
	head, lastHash    record.Hash
	last              wire.Seal

	kinds                            map[string]*uint64
	withheld, erased, gaps, findings tally
	firstTime, lastTime              int64
}

func openStream(a *archive.Reader, prefix string, log *checkpoint) (*stream, error) {
	s := &stream{prefix: prefix, log: log, kinds: map[string]*uint64{}}
	where := prefix + archive.Charter
	encoded, err := a.ReadSmall(where, wire.MaxCharter)
	if err == nil {
		s.charter, err = wire.ParseCharter(encoded)
	}
	if err != nil {
		return nil, &fault{where, err}
	}
	if s.charter.Origin != log.origin {
		return nil, faultf(where, "it belongs to the log %s, but the checkpoint is of %s", s.charter.Origin, log.origin)
	}
	s.charterHash = hash(charterDomain, encoded)
	s.head = s.charterHash
	var members [3]io.Reader
	for i, name := range []string{archive.Seals, archive.Headers, archive.Details} {
		if members[i], err = a.Open(prefix + name); err != nil {
			return nil, err
		}
	}
	s.seals, s.headers, s.details = bufio.NewReader(members[0]), wire.NewFrames(members[1]), wire.NewFrames(members[2])
	return s, nil
}

func (s *stream) place(what string, number uint64) string {
	return fmt.Sprintf("%s%s %d", strings.ReplaceAll(s.prefix, ".", " "), what, number)
}

func (s *stream) check() error {
	for {
		seal, err := wire.ReadProvenSeal(s.seals)
		if errors.Is(err, io.EOF) {
			return s.checkEnd()
		}
		if err == nil {
			err = s.checkSeal(&seal)
		}
		if err != nil {
			return &fault{s.place("seal", s.sealCount), err}
		}
		for s.events < seal.Count {
			if err := s.checkEvent(); err != nil {
				return err
			}
		}
		if s.head != seal.Head {
			if s.events == 0 {
				return faultf(s.prefix+archive.Charter, "it is not the one that was sealed")
			}
			return faultf(s.place("event", s.events-1), "it is not the one that seal %d fixed: it was changed, or the chain from event %d on was rewritten",
				seal.Number, min(s.last.Count, s.events-1))
		}
		s.last, s.lastHash = seal.Seal, hash(sealDomain, seal.Encoded)
		s.sealCount++
	}
}

func (s *stream) checkSeal(seal *wire.ProvenSeal) error {
	switch {
	case s.last.Final:
		return errors.New("it comes after the final seal")
	case seal.Stream != s.charter.Stream:
		return fmt.Errorf("it belongs to %s, but the charter is of %s", seal.Stream, s.charter.Stream)
	case seal.Number != s.sealCount:
		return fmt.Errorf("seal %d stands in its place", seal.Number)
	case !s.log.includes(seal):
		return errors.New("it is not in the signed log: it or its proof was changed")
	case seal.Prev != s.lastHash:
		return errors.New("it does not follow from the seal before it")
	case seal.Count < s.events || (seal.Number == 0 && seal.Count != 0):
		return fmt.Errorf("it covers %d events, which cannot be at this place", seal.Count)
	case s.pinned != nil && s.pinned.Number == seal.Number && *s.pinned != seal.Seal:
		return errors.New("it is not the one in the receipt: the host signed two histories of this session")
	}
	return nil
}

func (s *stream) checkEvent() error {
	var h wire.Header
	encoded, err := s.headers.Header()
	if err == nil {
		err = h.Parse(encoded)
	}
	switch {
	case errors.Is(err, io.EOF):
		err = errors.New("it was sealed, and is missing")
	case err != nil:
	case h.Stream != s.charter.Stream:
		err = fmt.Errorf("it belongs to another session, %s", h.Stream)
	case h.Seq != s.events:
		err = fmt.Errorf("event %d stands in its place", h.Seq)
	case h.Prev != s.head && s.events > s.last.Count:
		// No seal has vouched for the event before, so either may be at fault.
		return faultf(s.place("event", s.events-1), "its hash is not the one that event %d links to: one of the two was changed", s.events)
	case h.Prev != s.head:
		err = errors.New("it does not link to what was sealed before it")
	default:
		if err = s.checkDetail(&h); err == nil {
			err = s.count(&h)
		}
	}
	if err != nil {
		return &fault{s.place("event", s.events), err}
	}
	s.head = hash(eventDomain, encoded)
	s.events++
	return nil
}

func (s *stream) checkDetail(h *wire.Header) error {
	state, body, err := s.details.Detail()
	switch {
	case errors.Is(err, io.EOF):
		return errors.New("its detail is missing")
	case err != nil:
		return err
	case state == record.Present:
		if hash(detailDomain, body) != h.Commitment {
			return errors.New("its detail is not the one that its header commits to")
		}
	case len(body) > 0:
		return fmt.Errorf("its detail is marked %v, yet has content", state)
	case state == record.Withheld:
		s.withheld.add(h.Seq)
	case s.annex != nil:
		s.erased.add(h.Seq)
		return s.annex.claimErased(h.Seq)
	case !s.erasures.contain(h.Seq):
		return errNoErasure
	default:
		s.erased.add(h.Seq)
	}
	return nil
}

func (s *stream) count(h *wire.Header) error {
	counter := s.kinds[string(h.Kind)]
	if counter == nil {
		if len(s.kinds) == maxKinds {
			return fmt.Errorf("it is over the limit of %d kinds of event", maxKinds)
		}
		counter = new(uint64)
		s.kinds[string(h.Kind)] = counter
	}
	*counter++
	if s.lastTime = h.Time; h.Seq == 0 {
		s.firstTime = h.Time
	}
	switch string(h.Kind) {
	case "gap":
		s.gaps.add(h.Seq)
	case "finding":
		s.findings.add(h.Seq)
	case "erasure":
		if s.annex != nil {
			return s.annex.add(h.Ref)
		}
	}
	return nil
}

// checkEnd also reads each member to its end, which checks its CRC.
func (s *stream) checkEnd() error {
	if s.sealCount == 0 {
		return faultf(s.place("seal", 0), "it is missing")
	}
	if _, err := s.headers.Header(); err == nil {
		return faultf(s.place("event", s.events), "no seal covers it: it was added, or a seal was removed")
	} else if !errors.Is(err, io.EOF) {
		return faultf(s.prefix+archive.Headers, "after the last sealed event: %w", err)
	}
	if _, _, err := s.details.Detail(); err == nil {
		return faultf(s.prefix+archive.Details, "it holds more details than there are events")
	} else if !errors.Is(err, io.EOF) {
		return faultf(s.prefix+archive.Details, "after the last sealed event: %w", err)
	}
	if s.pinned != nil && s.pinned.Number >= s.sealCount {
		return faultf(s.place("seal", s.sealCount), "it is missing: the bundle ends after %s, but the receipt is for seal %d and %s",
			count(s.events, "event"), s.pinned.Number, count(s.pinned.Count, "event"))
	}
	return nil
}

// shortfalls lists what keeps a stream from being a whole account.
func (s *stream) shortfalls() (reasons []string) {
	add := func(t tally, noun, verb string) {
		if t.n == 0 {
			return
		}
		at := "at"
		if t.n > 1 {
			at = "the first at"
		}
		reasons = append(reasons, fmt.Sprintf("%s %s, %s %s", count(t.n, noun), verb, at, s.place("event", t.first)))
	}
	add(s.withheld, "detail", "withheld")
	add(s.gaps, "gap", "declared")
	add(s.findings, "finding", "recorded")
	return reasons
}

func (s *stream) describe(r *Report) {
	r.Session, r.Tenant = s.charter.Stream, s.charter.Tenant
	if parent := s.charter.Parent; parent != (record.Anchor{}) {
		r.Parent = &parent
	}
	r.Events, r.Seals, r.Closed = s.events, s.sealCount, s.last.Final
	r.Withheld, r.Erased = s.withheld.n, s.erased.n
	r.Kinds = make(map[string]uint64, len(s.kinds))
	for kind, n := range s.kinds {
		r.Kinds[kind] = *n
	}
	if s.events > 0 {
		r.First, r.Last = time.Unix(0, s.firstTime).UTC(), time.Unix(0, s.lastTime).UTC()
	}
}
