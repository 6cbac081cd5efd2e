package logcheck

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// The kinds of alarm. The first two rest on what the host signed, and the rest
// on what its server answered.
const (
	fork          = "fork"
	secondHistory = "second history"
	rollback      = "rollback"
	mismatch      = "entries do not match"
	forgery       = "forged cosignature"
)

const (
	proofLine = "glassbox proof 1\n"
	// alarmSuffix follows the state's path in the name of an alarm's folder.
	alarmSuffix = ".alarm-"
)

// Alarm is a log that broke its promise.
type Alarm struct {
	Kind, Why string
	// Evidence is the files that show it, by name.
	Evidence map[string][]byte
}

func (a *Alarm) Error() string { return a.Kind + ": " + a.Why }

// newAlarm takes the checkpoint that was shown first, which may be nil, and the one shown after it.
func newAlarm(kind, why string, earlier, later []byte) *Alarm {
	a := &Alarm{Kind: kind, Why: why, Evidence: map[string][]byte{"later.checkpoint": later}}
	if earlier != nil {
		a.Evidence["earlier.checkpoint"] = earlier
	}
	return a
}

func forked(small, large tlog.Tree) string {
	if small.N == large.N {
		return fmt.Sprintf("the host signed two different logs of %d entries", small.N)
	}
	return fmt.Sprintf("the host signed a log of %d entries, and one of %d that does not begin with them", small.N, large.N)
}

// checkOneLog returns an Alarm unless one checkpoint begins with the other. It
// takes the hashes of the larger.
func checkOneLog(hashes *hashReader, earlier, later checkpoint) error {
	small, large := earlier.tree, later.tree
	if small.N > large.N {
		small, large = large, small
	}
	if same, err := hashes.extends(small); same || err != nil {
		return err
	}
	alarm := newAlarm(fork, forked(small, large), earlier.signed, later.signed)
	if small.N == 0 || small.N == large.N {
		return alarm // The checkpoints are proof enough.
	}
	// Without this, the proof would last only while the host serves the tiles.
	root, err := tlog.TreeHash(small.N, hashes)
	proof, failed := tlog.ProveTree(large.N, small.N, hashes)
	if err == nil && failed == nil {
		alarm.Evidence["proof"] = appendHashes(fmt.Appendf(nil, "%sbeginning %d %s", proofLine, small.N, root), proof)
	}
	return alarm
}

// proveClash returns the Alarm for two leaves with one tag, or errNotInLog.
func proveClash(hashes *hashReader, now checkpoint, clash []leaf) error {
	text := []byte(proofLine)
	for _, l := range clash {
		if l.index < 0 || l.index >= now.tree.N {
			return errNotInLog
		}
		proof, err := tlog.ProveRecord(now.tree.N, l.index, hashes)
		if err != nil {
			return err
		}
		if tlog.CheckRecord(proof, now.tree.N, now.tree.Hash, l.index, tlog.RecordHash(l.encode())) != nil {
			return errNotInLog
		}
		text = appendHashes(fmt.Appendf(text, "entry %d %s", l.index, base64.StdEncoding.EncodeToString(l.encode())), proof)
	}
	why := fmt.Sprintf("entries %d and %d are different seals with one tag: the host signed two histories of one stream", clash[0].index, clash[1].index)
	alarm := newAlarm(secondHistory, why, nil, now.signed)
	alarm.Evidence["proof"] = text
	return alarm
}

var errNotInLog = errors.New("it holds an entry that the log does not")

func appendHashes(line []byte, hashes []tlog.Hash) []byte {
	for _, h := range hashes {
		line = fmt.Appendf(line, " %s", h)
	}
	return append(line, '\n')
}

// Keep writes an alarm's words and evidence to a folder beside the state, and
// returns it. No other alarm overwrites them.
func (m *Monitor) Keep(alarm *Alarm) (folder string, _ error) {
	name := sha256.Sum256(slices.Concat([]byte(alarm.Error()), alarm.Evidence["earlier.checkpoint"], alarm.Evidence["later.checkpoint"]))
	folder = fmt.Sprintf("%s%s%x", m.state.path, alarmSuffix, name[:6])
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return "", err
	}
	errs := []error{write(filepath.Join(folder, "alarm.txt"), []byte(alarm.Error()+"\n"))}
	for name, content := range alarm.Evidence {
		errs = append(errs, write(filepath.Join(folder, name), content))
	}
	return folder, errors.Join(errs...)
}
