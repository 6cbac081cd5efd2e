//go:build linux

package logcheck

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
)

func TestAStateOfVersion1OpensInEveryRelease(t *testing.T) {
	stored := string(must(os.ReadFile("testdata/state-v1")))
	for _, content := range []string{stored, "\uFEFF" + strings.ReplaceAll(stored, "\n", "\r\n")} {
		w := newWatcher(t)
		check(t, os.WriteFile(w.state, []byte(content), 0o600))
		w.raises(operator.log(entries("a", 0, 8)), rollback)
		w.accepts(entries("a", 0, 9))
	}
	w := newWatcher(t)
	w.accepts(entries("a", 0, 9))
	if written := string(must(os.ReadFile(w.state))); written != stored {
		t.Errorf("the format has changed:\n%s", written)
	}
}

func TestAStateThatCannotBeUsedIsLeftAsItIs(t *testing.T) {
	stored, log := string(must(os.ReadFile("testdata/state-v1"))), operator.log(nil).inFolder(t, t.TempDir())
	for content, want := range map[string]string{
		"":                     "not a monitor's state",
		"my notes\n":           "not a monitor's state",
		stored[:len(stored)-9]: "damaged",
		strings.Replace(stored, "\n9\n", "\n10\n", 1):        "damaged",
		strings.Replace(stored, "monitor 1", "monitor 2", 1): "newer glassbox",
	} {
		path := newWatcher(t).state
		check(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := log.Monitor(path)
		wantError(t, err, want)
		if _, err := os.Stat(path + ".tags"); err == nil || string(must(os.ReadFile(path))) != content {
			t.Errorf("%q was touched", content)
		}
	}
}

func TestOneMonitorHasAStateAtATime(t *testing.T) {
	w, log := newWatcher(t), operator.log(nil).inFolder(t, t.TempDir())
	w.at(log, func(*Monitor) {
		_, err := log.Monitor(w.state)
		wantError(t, err, "another monitor")
	})
}

func TestALostOrLeftoverIndexIsRebuilt(t *testing.T) {
	all := entries("a", 0, 10)
	all[9] = slices.Concat(all[3][:33], all[4][33:])
	w := newWatcher(t)
	w.accepts(all[:5])
	check(t, os.Remove(w.state+".tags"))
	w.raises(operator.log(all), secondHistory)

	// The index has another seal for this tag, from a log that is no longer trusted.
	w = newWatcher(t)
	w.accepts(all[:5])
	check(t, os.Remove(w.state))
	w.accepts(all[4:])
}

func TestADamagedIndexAccusesNobody(t *testing.T) {
	w, all := newWatcher(t), entries("a", 0, 5)
	w.accepts(all)
	index := must(openIndex(w.state + ".tags"))
	check(t, index.Update(func(tx *bbolt.Tx) error { return tx.Bucket(bucketName).Put(all[3][1:33], value([32]byte{1}, 3)) }))
	check(t, index.Close())
	_, err := w.look(operator.log(append(all, all[3])))
	wantError(t, err, "delete it, and it is rebuilt")

	for _, content := range [][]byte{bytes.Repeat([]byte("x"), 1<<16), must(os.ReadFile(w.state + ".tags"))[:2*os.Getpagesize()]} {
		path := newWatcher(t).state
		check(t, os.WriteFile(path+".tags", content, 0o600))
		_, err = operator.log(nil).inFolder(t, t.TempDir()).Monitor(path)
		wantError(t, err, "delete it, and it is rebuilt")
	}
}
