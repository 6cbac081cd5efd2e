package logcheck

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/ledger/verify"
)

const (
	// patience is how long a server must keep giving an answer that nobody signed
	// before it is an alarm. C2SP lets a checkpoint be cached for a few seconds.
	patience = 5 * time.Second
	// confirmations is how often it is asked again in that time.
	confirmations = 5
	// leavesPerCommit is how many leaves are held before the index takes them.
	leavesPerCommit = 1 << 15
)

// Monitor follows a log. On disk it keeps the last checkpoint in a small text
// file, and beside it an index of the log's tags, which can be deleted and is
// then rebuilt. A crash leaves both whole. One process has a state at a time.
type Monitor struct {
	log      *Log
	state    *state
	index    tagIndex
	patience time.Duration
}

// Monitor locks and reads the state at path, which need not exist yet.
func (l *Log) Monitor(path string) (_ *Monitor, err error) {
	m := &Monitor{log: l, state: &state{path: path}, patience: patience}
	// Once before the lock too, so that nothing is made beside a wrong file.
	if err := m.state.load(); err != nil {
		return nil, err
	}
	if m.index, err = openIndex(path + ".tags"); err != nil {
		return nil, err
	}
	if err := m.state.load(); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// Close releases the state.
func (m *Monitor) Close() error { return m.index.Close() }

// Cautions returns what whoever starts the monitor should know of its state.
func (m *Monitor) Cautions() (cautions []string) {
	if m.state.last == nil {
		cautions = append(cautions, m.state.path+" is new, so the first look has nothing earlier to compare with")
	}
	folder, name := filepath.Split(m.state.path)
	beside, _ := os.ReadDir(filepath.Clean(folder)) // This is only a reminder.
	for _, entry := range beside {
		if strings.HasPrefix(entry.Name(), name+alarmSuffix) {
			cautions = append(cautions, "this log has raised an alarm before: see "+folder+entry.Name())
		}
	}
	return cautions
}

// Progress is how far a log has been followed.
type Progress struct {
	Origin  string
	Entries int64
	// Vouching is of the newest checkpoint that others have signed, which may be
	// an older one. It is set only if the options name witnesses or authorities.
	Vouching *verify.Vouching
}

// Look checks that the log extends the last checkpoint, checks every new entry,
// and says how far that is. Only an *Alarm accuses the log; any other error is
// an outage, or a failure of the state.
func (m *Monitor) Look(ctx context.Context, options verify.Options) (Progress, error) {
	for asked := 0; ; asked++ {
		progress, err := m.look(ctx, options)
		alarm, raised := errors.AsType[*Alarm](err)
		if !raised || alarm.Kind == fork || alarm.Kind == secondHistory || m.log.web == nil || asked == confirmations {
			return progress, err
		}
		select {
		case <-ctx.Done():
			return Progress{}, ctx.Err()
		case <-time.After(m.patience / confirmations):
		}
	}
}

func (m *Monitor) look(ctx context.Context, options verify.Options) (Progress, error) {
	now, err := m.log.newest(ctx, options.Keys)
	if err != nil {
		return Progress{}, err
	}
	progress, before := Progress{Origin: now.origin, Entries: now.tree.N}, m.state.last
	if err = m.advance(ctx, now, options.Keys); err == nil && (options.Witnesses != nil || options.Authorities != nil) {
		progress.Vouching, err = m.log.vouching(ctx, options, now)
	}
	// Witnesses sign the beginning of a fork too. They have had since the last look for the rest.
	if v := progress.Vouching; v != nil && len(v.Lacking) == 0 && before != nil && v.Tree.N < before.tree.N {
		v.Lacking = []string{fmt.Sprintf("others vouch for only %d of the %d entries that it had at the last look", v.Tree.N, before.tree.N)}
	}
	if found, ok := errors.AsType[*mismatchError](err); ok {
		err = newAlarm(mismatch, found.what, nil, now.signed)
	}
	return progress, err
}

func (m *Monitor) advance(ctx context.Context, now checkpoint, keys []verify.Key) error {
	hashes := m.log.hashes(ctx, now.tree)
	switch last := m.state.last; {
	case last == nil:
	case last.origin != now.origin:
		return fmt.Errorf("this is the log %s, but the state is of %s; give each log a state of its own", now.origin, last.origin)
	case last.tree.N > now.tree.N:
		// The old tiles are usually gone, and then the sizes must do.
		if alarm, ok := errors.AsType[*Alarm](checkOneLog(m.log.hashes(ctx, last.tree), *last, now)); ok {
			return alarm
		}
		return newAlarm(rollback, fmt.Sprintf("the log had %d entries, and now has only %d", last.tree.N, now.tree.N), last.signed, now.signed)
	default:
		if err := checkOneLog(hashes, *last, now); err != nil {
			return err
		}
	}
	// Kept first, so that a log cannot escape its word by withholding entries.
	if err := m.state.keep(now, keys); err != nil {
		return err
	}
	err := m.readEntries(hashes, now)
	if errors.Is(err, errNotInLog) {
		return damagedIndex(m.index.Path(), err)
	}
	return err
}

// readEntries indexes the entries that are new, and raises an alarm for two with one tag.
func (m *Monitor) readEntries(hashes *hashReader, now checkpoint) error {
	done, err := m.index.tree()
	if err != nil {
		return err
	}
	fits := done.N == 0
	if done.N > 0 && done.N <= now.tree.N {
		if fits, err = hashes.extends(done); err != nil {
			return err
		}
	}
	if !fits {
		// It is left from another state.
		if err := m.index.clear(); err != nil {
			return err
		}
		done.N = 0
	}
	var held []leaf
	return hashes.scan(done.N, func(leaves []leaf, end int64) error {
		if held = append(held, leaves...); len(held) < leavesPerCommit && end < now.tree.N {
			return nil
		}
		root, err := tlog.TreeHash(end, hashes)
		if err != nil {
			return err
		}
		clash, err := m.index.add(held, tlog.Tree{N: end, Hash: root})
		if held = held[:0]; clash == nil {
			return err
		}
		return proveClash(hashes, now, clash)
	})
}

// vouching checks the log's witnessed checkpoint, and that it is of the same tree as now.
func (l *Log) vouching(ctx context.Context, options verify.Options, now checkpoint) (*verify.Vouching, error) {
	signed, err := l.read(ctx, witnessedPath, maxCheckpoint)
	if errors.Is(err, fs.ErrNotExist) {
		signed = now.signed
	} else if err != nil {
		return nil, err
	}
	witnessed, err := openCheckpoint(signed, options.Keys)
	if err == nil && (witnessed.origin != now.origin || witnessed.tree.N > maxEntries) {
		err = errors.New("it is not of this log")
	}
	if err != nil {
		return nil, l.unread(witnessedPath, err)
	}
	larger := now.tree
	if witnessed.tree.N > larger.N {
		larger = witnessed.tree
	}
	if err := checkOneLog(l.hashes(ctx, larger), witnessed, now); err != nil {
		return nil, err
	}
	vouching, err := verify.Vouched(signed, options)
	if err != nil {
		return nil, newAlarm(forgery, err.Error(), nil, signed)
	}
	return &vouching, nil
}
