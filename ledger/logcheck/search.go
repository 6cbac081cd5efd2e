package logcheck

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/ledger/internal/archive"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
)

const (
	// maxSeals bounds the memory of a search, which grows with the bundles.
	maxSeals = 1 << 22
	// maxLater is how many seals that no bundle holds are remembered. Past that
	// they are only counted, since the log could make up any number.
	maxLater = 1 << 16
)

// trace is what the log says of one stream.
type trace struct {
	id record.StreamID
	// name is empty for a bundle's main stream, and else like "annex ".
	name string
	// held is how many seals the bundle has, and final whether the last one is.
	held  uint64
	final bool
	// later counts the seals after those, the first of which is at laterAt.
	later   uint64
	laterAt int64
	// began says whether the log has seal 0, and beganAt where.
	began   bool
	beganAt int64
	// second is the first sign of a second history.
	second *fault
}

// fault is a place where evidence and log disagree.
type fault struct{ where, why string }

// sought is a seal whose tag is looked for. Without a hash, it is one that no
// bundle holds and that the log has not shown yet.
type sought struct {
	trace  *trace
	number uint64
	hash   record.Hash
}

// claim is one bundle, or the lack of one, as it stands against the log.
type claim struct {
	// checkpoints must each be a beginning of the log. The first is the bundle's.
	checkpoints []tlog.Tree
	// due is the size of a log whose every seal the bundle must hold.
	due         int64
	main, annex *trace
	// traces are those two and any ancestors'.
	traces []*trace
	forked *fault
}

// search holds any number of claims against a log in one pass.
type search struct {
	claims []*claim
	// A list, as a clone's bundle repeats its ancestors' seals.
	tags  map[record.Hash][]sought
	seals int
	later int
}

func newSearch() *search { return &search{tags: map[record.Hash][]sought{}} }

func (s *search) seek(t *trace, number uint64, seal record.Hash) {
	tag := tagOf(t.id, number)
	s.tags[tag] = append(s.tags[tag], sought{t, number, seal})
}

// addAbsent seeks the seals of a stream of which there is no bundle.
func (s *search) addAbsent(id record.StreamID) *claim {
	c := &claim{main: &trace{id: id}}
	c.traces = []*trace{c.main}
	s.seek(c.main, 0, record.Hash{})
	s.claims = append(s.claims, c)
	return c
}

// add seeks the seals of a bundle that has been verified.
func (s *search) add(a *archive.Reader, id record.StreamID, checkpoint tlog.Tree) (*claim, error) {
	c := &claim{checkpoints: []tlog.Tree{checkpoint}, due: checkpoint.N, main: &trace{id: id}, annex: &trace{id: annexOf(id), name: "annex "}}
	members := []string{archive.Seals, archive.AnnexPrefix + archive.Seals}
	c.traces = []*trace{c.main, c.annex}
	for generation := 1; a.Has(archive.AncestorPrefix(generation) + archive.Seals); generation++ {
		prefix, name := archive.AncestorPrefix(generation), fmt.Sprintf("ancestor%d ", generation)
		members = append(members, prefix+archive.Seals, prefix+archive.AnnexPrefix+archive.Seals)
		c.traces = append(c.traces, &trace{name: name}, &trace{name: name + "annex "})
	}
	for i, member := range members {
		if !a.Has(member) {
			continue
		}
		if err := s.addSeals(a, member, c.traces[i]); err != nil {
			return nil, err
		}
	}
	// An ancestor may well have gone on.
	s.seek(c.main, c.main.held, record.Hash{})
	s.seek(c.annex, c.annex.held, record.Hash{})
	s.claims = append(s.claims, c)
	return c, nil
}

func (s *search) addSeals(a *archive.Reader, member string, t *trace) error {
	content, err := a.Open(member)
	if err != nil {
		return err
	}
	for seals := bufio.NewReader(content); ; t.held++ {
		seal, err := wire.ReadProvenSeal(seals)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if s.seals++; s.seals > maxSeals {
			return fmt.Errorf("the bundles hold more seals than the limit of %d", maxSeals)
		}
		t.id, t.final = seal.Stream, seal.Final
		s.seek(t, seal.Number, hash("seal", seal.Encoded))
	}
}

// run compares each claim's checkpoints with the log, and reads all of it.
func (s *search) run(ctx context.Context, l *Log, head checkpoint) error {
	hashes := l.hashes(ctx, head.tree)
	for _, c := range s.claims {
		for _, tree := range c.checkpoints {
			if tree.N > head.tree.N {
				continue
			}
			if same, err := hashes.extends(tree); err != nil {
				return err
			} else if !same {
				c.forked = &fault{"checkpoint", "it is not part of this log: " + forked(tree, head.tree)}
			}
		}
	}
	err := hashes.scan(0, func(leaves []leaf, _ int64) error {
		for _, entry := range leaves {
			s.meet(entry)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return l.copy(checkpointPath, head.signed)
}

func (s *search) meet(entry leaf) {
	seekers := s.tags[entry.tag]
	kept := seekers[:0]
	for _, wanted := range seekers {
		t, unseen := wanted.trace, wanted.hash == record.Hash{}
		if wanted.number == 0 && !t.began {
			t.began, t.beganAt = true, entry.index
		}
		if !unseen && wanted.hash != entry.seal && t.second == nil {
			t.second = t.faultf(wanted.number, "entry %d of the log is another seal with this number: the host signed a second history", entry.index)
		}
		if unseen {
			if t.later++; t.later == 1 {
				t.laterAt = entry.index
			}
			s.seek(t, wanted.number+1, record.Hash{})
			if s.later++; s.later > maxLater && t.later > 1 {
				continue
			}
			wanted.hash = entry.seal
		}
		kept = append(kept, wanted)
	}
	if len(kept) > 0 {
		s.tags[entry.tag] = kept
	} else if len(seekers) > 0 {
		delete(s.tags, entry.tag)
	}
}

func (t *trace) faultf(seal uint64, format string, args ...any) *fault {
	return &fault{fmt.Sprintf("%sseal %d", t.name, seal), fmt.Sprintf(format, args...)}
}

// contradiction returns the proof, if the log has one, of two histories.
func (c *claim) contradiction() *fault {
	for _, t := range c.traces {
		if t.second != nil {
			return t.second
		}
		if t.final && t.later > 0 {
			return t.faultf(t.held, "entry %d of the log is a seal after the final one: the host signed a second history", t.laterAt)
		}
	}
	return c.forked
}

// shortened returns the first seal that the bundle lacks, though the log had it
// when the bundle was made. A seal that came later accuses nobody. Nor does one
// of the annex: a bundle that lacks an erasure has the details instead.
func (c *claim) shortened() *fault {
	if t := c.main; t.later > 0 && t.laterAt < c.due {
		return t.faultf(t.held, "the history was shortened: the bundle lacks this seal, which the log had (at entry %d) when the bundle was made", t.laterAt)
	}
	return nil
}

// beyond returns an error if the log is too short to judge the claim.
func (c *claim) beyond(head checkpoint) error {
	for _, tree := range c.checkpoints {
		if tree.N > head.tree.N {
			return fmt.Errorf("the log has %d entries, but the host signed one of %d: this is an old copy, a stale cache or a rollback; get the newest log", head.tree.N, tree.N)
		}
	}
	return nil
}
