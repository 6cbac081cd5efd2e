package logcheck

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/ledger/verify"
)

const (
	// An alarm that rests on unsigned answers is raised once they are given this often.
	confirmations = 3
	confirmDelay  = 500 * time.Millisecond
	// leavesPerCommit is how many leaves are held before Memory takes them.
	leavesPerCommit = 1 << 15
)

// Memory is what a follower keeps between looks at a log.
type Memory interface {
	// Last returns the checkpoint that was kept last, or nil.
	Last() *Checkpoint
	// Keep durably replaces it.
	Keep(Checkpoint) error
	// Indexed returns the tree whose leaves Index has taken; at first it has none.
	Indexed() (tlog.Tree, error)
	// Index takes the leaves that lead up to a tree. If one of them has the tag
	// of an earlier leaf and another seal, it takes none, and returns the two.
	Index(leaves []Leaf, upTo tlog.Tree) (clash []Leaf, _ error)
	// ClearIndex forgets all leaves.
	ClearIndex() error
}

// The kinds of alarm.
const (
	Fork          = "fork"
	Rollback      = "rollback"
	Mismatch      = "entries do not match"
	SecondHistory = "second history"
	Forgery       = "forged cosignature"
)

// Alarm is a log that broke its promise.
type Alarm struct {
	Kind, Why string
	// Earlier is the checkpoint that was kept, if any, and Later the one shown after it.
	Earlier, Later []byte
}

func (a *Alarm) Error() string { return a.Kind + ": " + a.Why }

// Progress is how far a log has been followed.
type Progress struct {
	Checkpoint
	// Vouching is of the newest checkpoint that others have signed, which may be
	// an older one. It is set only if the options name witnesses or authorities.
	Vouching *verify.Vouching
}

// Follow checks that the log extends what memory holds, checks every entry that
// memory lacks, and says how far that is. Only an *Alarm accuses the log;
// any other error is an outage, a stale cache, or a failure of memory.
func (l *Log) Follow(ctx context.Context, options verify.Options, memory Memory) (now Progress, err error) {
	last := memory.Last()
	for try := 1; ; try++ {
		if now.Checkpoint, err = l.newest(ctx, options.Keys); err == nil {
			err = l.advance(ctx, now.Checkpoint, memory)
		}
		if err == nil && (options.Witnesses != nil || options.Authorities != nil) {
			now.Vouching, err = l.vouching(ctx, options, now.Checkpoint)
		}
		if mismatch, ok := errors.AsType[*mismatchError](err); ok {
			err = &Alarm{Kind: Mismatch, Why: mismatch.what}
		}
		alarm, ok := errors.AsType[*Alarm](err)
		if !ok {
			return now, err
		}
		if alarm.Later == nil {
			alarm.Later = now.Signed
		}
		if alarm.Earlier == nil && last != nil {
			alarm.Earlier = last.Signed
		}
		if alarm.Kind == Fork || alarm.Kind == SecondHistory || l.web == nil || try == confirmations {
			return now, alarm
		}
		select {
		case <-ctx.Done():
			return now, ctx.Err()
		case <-time.After(confirmDelay):
		}
	}
}

func (l *Log) advance(ctx context.Context, now Checkpoint, memory Memory) error {
	hashes := l.hashes(ctx, now.Tree)
	switch last := memory.Last(); {
	case last == nil:
	case last.Origin != now.Origin:
		return fmt.Errorf("this is the log %s, but the state is of %s; give each log a state of its own", now.Origin, last.Origin)
	case last.Tree.N > now.Tree.N:
		return l.explainOlder(ctx, *last, now)
	default:
		if err := checkGrowth(hashes, *last, now); err != nil {
			return err
		}
	}
	// Kept first, so that a log cannot escape its word by withholding entries.
	if err := memory.Keep(now); err != nil {
		return err
	}
	return index(hashes, memory)
}

// checkGrowth takes the hashes of the larger of two checkpoints.
func checkGrowth(hashes *hashReader, last, now Checkpoint) error {
	small, large := last.Tree, now.Tree
	if small.N > large.N {
		small, large = large, small
	}
	if same, err := hashes.extends(small); same || err != nil {
		return err
	}
	return &Alarm{Kind: Fork, Why: forked(small, large), Earlier: last.Signed}
}

func forked(small, large tlog.Tree) string {
	if small.N == large.N {
		return fmt.Sprintf("the host signed two different logs of %d entries", small.N)
	}
	return fmt.Sprintf("the host signed a log of %d entries, and one of %d that does not begin with them", small.N, large.N)
}

// explainOlder tells a stale cache from a rollback. Behind a stale checkpoint
// the newer tiles are still there; after a rollback they are gone.
func (l *Log) explainOlder(ctx context.Context, last, now Checkpoint) error {
	err := checkGrowth(l.hashes(ctx, last.Tree), last, now)
	if err == nil {
		// Comparing with an empty log reads nothing.
		_, err = l.hashes(ctx, last.Tree).ReadHashes([]int64{tlog.StoredHashIndex(0, last.Tree.N-1)})
	}
	_, replaced := errors.AsType[*mismatchError](err)
	switch {
	case replaced, errors.Is(err, fs.ErrNotExist), err == nil && l.web == nil:
		why := fmt.Sprintf("the log had %d entries, and now has only %d", last.Tree.N, now.Tree.N)
		return &Alarm{Kind: Rollback, Why: why, Earlier: last.Signed}
	case err != nil:
		return err
	}
	return fmt.Errorf("the checkpoint is stale: it has %d entries, but the log had %d and still serves their tiles; look for a cache on the way", now.Tree.N, last.Tree.N)
}

// vouching checks the log's witnessed checkpoint, and that it is of the same tree as now.
func (l *Log) vouching(ctx context.Context, options verify.Options, now Checkpoint) (*verify.Vouching, error) {
	signed, err := l.read(ctx, witnessedPath, maxCheckpoint)
	if errors.Is(err, fs.ErrNotExist) {
		signed = now.Signed
	} else if err != nil {
		return nil, err
	}
	witnessed, err := OpenCheckpoint(signed, options.Keys)
	if err == nil && (witnessed.Origin != now.Origin || witnessed.Tree.N > maxEntries) {
		err = errors.New("it is not of this log")
	}
	if err != nil {
		return nil, l.unread(witnessedPath, err)
	}
	larger := now.Tree
	if witnessed.Tree.N > larger.N {
		larger = witnessed.Tree
	}
	if err := checkGrowth(l.hashes(ctx, larger), witnessed, now); err != nil {
		return nil, err
	}
	vouching, err := verify.Vouched(signed, options)
	if err != nil {
		return nil, &Alarm{Kind: Forgery, Why: err.Error(), Later: signed}
	}
	return &vouching, nil
}

func index(hashes *hashReader, memory Memory) error {
	done, err := memory.Indexed()
	if err != nil {
		return err
	}
	fits := done.N == 0
	if done.N > 0 && done.N <= hashes.tree.N {
		if fits, err = hashes.extends(done); err != nil {
			return err
		}
	}
	if !fits {
		// It is left from another state.
		if err := memory.ClearIndex(); err != nil {
			return err
		}
		done.N = 0
	}
	var held []Leaf
	return hashes.scan(done.N, func(leaves []Leaf, end int64) error {
		if held = append(held, leaves...); len(held) < leavesPerCommit && end < hashes.tree.N {
			return nil
		}
		root, err := tlog.TreeHash(end, hashes)
		if err != nil {
			return err
		}
		clash, err := memory.Index(held, tlog.Tree{N: end, Hash: root})
		if held = held[:0]; clash == nil {
			return err
		}
		return &Alarm{Kind: SecondHistory, Why: fmt.Sprintf(
			"entries %d and %d are different seals with one tag, %s: the host signed two histories of one stream", clash[0].Index, clash[1].Index, clash[0].Tag)}
	})
}
