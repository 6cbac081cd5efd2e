package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/hostlog"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
)

// unnotedWindow is how many of the log's last entries are searched for a seal
// whose place is not noted. Recovery notes it long before that many follow.
const unnotedWindow = 1 << 18

// cover is a checkpoint with a stream, in which Logged is exactly the seals that
// the checkpoint covers. To someone who reads the log, a bundle with fewer has
// been cut.
type cover struct {
	view *hostlog.View
	// annex may be nil.
	stream, annex *snapshot
	// unnoted has the index of each of the stream's seals whose signer has not
	// noted it yet, or died first.
	unnoted map[uint64]uint64
}

func (c *cover) Close() {
	for _, s := range []*snapshot{c.stream, c.annex} {
		if s != nil {
			s.Close()
		}
	}
}

func (c *cover) annexSeals() uint64 {
	if c.annex == nil {
		return 0
	}
	return c.annex.Logged
}

// look reads a stream and its annex, with no checkpoint yet.
func (l *Ledger) look(id record.StreamID) (c *cover, err error) {
	c = &cover{}
	if c.stream, err = l.snapshot(id); err != nil {
		return nil, err
	}
	if c.annex, err = l.snapshot(chain.AnnexID(id)); err != nil && !errors.Is(err, ErrNotFound) {
		c.Close()
		return nil, err
	}
	return c, nil
}

// cover's checkpoint also covers what others, which may be nil, had logged when they were read.
func (l *Ledger) cover(ctx context.Context, id record.StreamID, others ...*snapshot) (*cover, error) {
	if err := l.logAll(ctx, id); err != nil {
		return nil, err
	}
	before, err := l.look(id)
	if err != nil {
		return nil, err
	}
	defer before.Close()
	if before.stream.Logged == 0 {
		return nil, fmt.Errorf("nothing of session %s is signed yet: %s", id, awaitSignature)
	}
	if before.stream.Logged <= before.stream.Last.Number {
		newest, err := hostlog.Read(l.path(logFolder))
		if err != nil {
			return nil, err
		}
		// A witnessed checkpoint could be older than a seal that is signed already.
		c, err := l.coverAt(newest, before)
		if err != nil || c.stream.Logged > before.stream.Logged {
			return c, err
		}
		c.Close()
	}
	view, err := l.bundleView(ctx, append(others, before.stream, before.annex)...)
	if err != nil {
		return nil, err
	}
	return l.coverAt(view, before)
}

// coverAt reads again the streams that were read before view was. A seal is
// durable before it is logged, so they now have each one that view covers.
func (l *Ledger) coverAt(view *hostlog.View, before *cover) (*cover, error) {
	c, err := l.look(before.stream.Charter.Stream)
	if err != nil {
		return nil, err
	}
	c.view = view
	if err = errors.Join(c.trim(c.stream, before.stream.Logged), c.trim(c.annex, before.annexSeals())); err == nil {
		err = c.findUnnoted()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// logAll logs what it can of a stream. One that has no owner may hold seals of a
// process that died, which nothing else would log before the next append.
func (l *Ledger) logAll(ctx context.Context, id record.StreamID) error {
	s, err := l.flushedSnapshot(ctx, id)
	if err != nil {
		return err
	}
	defer s.Close()
	shared := s.Charter.Role == wire.Tenant || s.Charter.Role == wire.Host
	if shared && s.Logged <= s.Last.Number && l.writable() == nil && l.appendShared(ctx, id, nil) == nil {
		_ = l.logger.flush(ctx) // Whatever is logged can be proved all the same.
	}
	return nil
}

// trim leaves out the seals that were logged after the checkpoint, but none of the first least.
func (c *cover) trim(s *snapshot, least uint64) error {
	for ; s != nil && s.Logged > least; s.Logged-- {
		if index, err := s.LeafIndex(s.Logged - 1); err != nil || index < uint64(c.view.Tree().N) {
			return err
		}
	}
	return nil
}

// findUnnoted looks in the log itself for the seals after the last noted one.
func (c *cover) findUnnoted() error {
	s, size := c.stream, c.view.Tree().N
	if s.Logged == 0 || s.Logged > s.Last.Number {
		return nil
	}
	last, err := s.LeafIndex(s.Logged - 1)
	if err != nil {
		return err
	}
	from := max(int64(min(last+1, uint64(size))), size-unnotedWindow)
	var places []int64
	for index := from; index < size; index++ {
		places = append(places, tlog.StoredHashIndex(0, index))
	}
	leaves, err := c.view.ReadHashes(places)
	if err != nil {
		return err
	}
	for c.unnoted = map[uint64]uint64{}; s.Logged <= s.Last.Number; s.Logged++ {
		seal, err := s.At(s.Logged)
		if err != nil {
			return err
		}
		at := slices.Index(leaves, tlog.RecordHash(chain.Leaf(seal.Seal)))
		if at < 0 {
			break
		}
		c.unnoted[s.Logged] = uint64(from) + uint64(at)
	}
	return nil
}

// coverErasures returns a newer cover of the same seals if the annex has grown,
// and else nil. An erasure is logged before it destroys, so an annex read after
// the details names every one that was found erased.
func (l *Ledger) coverErasures(ctx context.Context, old *cover, others ...*snapshot) (*cover, error) {
	id := old.stream.Charter.Stream
	now, err := l.look(id)
	if err != nil {
		return nil, err
	}
	now.Close()
	if now.annexSeals() <= old.annexSeals() {
		return nil, nil
	}
	c, err := l.cover(ctx, id, others...)
	if err == nil && c.stream.Logged != old.stream.Logged {
		c.Close()
		return nil, fmt.Errorf("%s was added to and erased from while its bundle was written; try again", id)
	}
	return c, err
}
