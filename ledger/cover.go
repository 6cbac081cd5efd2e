package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/hostlog"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
)

// signerPatience bounds the wait for the log's lock. Whoever holds it for longer
// is waiting for a key, and has signed nothing.
const signerPatience = 2 * time.Second

// cover is a checkpoint with a stream and its annex, in each of which Logged is
// exactly the seals that the checkpoint covers. To someone who reads the log, a
// bundle with fewer has been cut.
type cover struct {
	view *hostlog.View
	// annex may be nil.
	stream, annex *snapshot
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

// unlogged says whether either stream has a seal whose place is not noted.
func (c *cover) unlogged() bool {
	return c.stream.Logged <= c.stream.Last.Number || c.annex != nil && c.annex.Logged <= c.annex.Last.Number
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

func (l *Ledger) cover(ctx context.Context, id record.StreamID) (*cover, error) {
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
	// A checkpoint read now covers every leaf that those snapshots know of, and maybe more.
	view, err := l.bundleView(ctx, before.stream, before.annex)
	if err != nil {
		return nil, err
	}
	c, err := l.look(id)
	if err == nil && c.unlogged() {
		c.Close()
		l.awaitSigner(ctx)
		c, err = l.look(id)
	}
	if err != nil {
		return nil, err
	}
	c.view = view
	if err := errors.Join(c.trim(c.stream, before.stream.Logged), c.trim(c.annex, before.annexSeals())); err != nil {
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

// awaitSigner lets whoever has just signed a checkpoint note where its seals are.
func (l *Ledger) awaitSigner(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, signerPatience)
	defer cancel()
	if lock, err := durable.LockPath(ctx, l.path(logFolder)); err == nil {
		durable.Release(lock)
	}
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

// coverErasures returns a newer cover of the same seals if the annex has grown,
// and else nil. An erasure is logged before it destroys, so an annex read after
// the details names every one that was found erased.
func (l *Ledger) coverErasures(ctx context.Context, old *cover) (*cover, error) {
	id := old.stream.Charter.Stream
	now, err := l.look(id)
	if err != nil {
		return nil, err
	}
	now.Close()
	if now.annexSeals() <= old.annexSeals() {
		return nil, nil
	}
	c, err := l.cover(ctx, id)
	if err == nil && c.stream.Logged != old.stream.Logged {
		c.Close()
		return nil, fmt.Errorf("%s was added to and erased from while its bundle was written; try again", id)
	}
	return c, err
}
