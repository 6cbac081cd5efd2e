//go:build linux

package logcheck

import (
	"bytes"
	"encoding/base64"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"
	"golang.org/x/mod/sumdb/tlog"
)

// watcher is a monitor that is started afresh for each look.
type watcher struct {
	t     *testing.T
	state string
}

func newWatcher(t *testing.T) watcher { return watcher{t, filepath.Join(t.TempDir(), "state")} }

func (w watcher) at(log *Log, do func(*Monitor)) {
	m := must(log.Monitor(w.state))
	defer m.Close()
	m.patience = 0
	do(m)
}

func (w watcher) look(server http.Handler) (now Progress, err error) {
	w.at(served(w.t, server.ServeHTTP), func(m *Monitor) { now, err = m.Look(w.t.Context(), operator.trust) })
	return now, err
}

func (w watcher) accepts(entries [][]byte) {
	w.t.Helper()
	if now, err := w.look(operator.log(entries)); err != nil || now.Entries != int64(len(entries)) {
		w.t.Fatalf("a log of %d entries: got %+v, %v", len(entries), now, err)
	}
}

// raises returns the files that the alarm leaves.
func (w watcher) raises(server http.Handler, kind string) files {
	w.t.Helper()
	kept := files{}
	w.at(served(w.t, server.ServeHTTP), func(m *Monitor) {
		_, err := m.Look(w.t.Context(), operator.trust)
		alarm, raised := errors.AsType[*Alarm](err)
		if !raised || alarm.Kind != kind {
			w.t.Fatalf("got %v, want the alarm %q", err, kind)
		}
		for _, path := range must(filepath.Glob(must(m.Keep(alarm)) + "/*")) {
			kept[filepath.Base(path)] = must(os.ReadFile(path))
		}
	})
	return kept
}

func treeOf(signed []byte) tlog.Tree { return must(openCheckpoint(signed, operator.trust.Keys)).tree }

// proofLines returns the number and the bytes in each line of a proof.
func proofLines(t *testing.T, text []byte) (numbers []uint64, values [][][]byte) {
	rest, ok := strings.CutPrefix(string(text), "glassbox proof 1\n")
	if !ok {
		t.Fatalf("the proof is %q", text)
	}
	for line := range strings.Lines(rest) {
		fields := strings.Fields(line)
		var decoded [][]byte
		for _, field := range fields[2:] {
			decoded = append(decoded, must(base64.StdEncoding.DecodeString(field)))
		}
		numbers, values = append(numbers, must(strconv.ParseUint(fields[1], 10, 64))), append(values, decoded)
	}
	return numbers, values
}

func TestAGrowingLogRaisesNoAlarm(t *testing.T) {
	w, all := newWatcher(t), entries("a", 0, 66_000)
	all[300], all[301] = all[7], []byte("a later release's entry")
	for _, size := range []int{0, 0, 1, 2, 255, 256, 257, 257, 512, 2049, len(all)} {
		w.accepts(all[:size])
	}
}

func TestALookReadsOnlyWhatIsNew(t *testing.T) {
	w := newWatcher(t)
	w.accepts(entries("a", 0, 600))
	log := operator.log(entries("a", 0, 800))
	delete(log, "tile/entries/000")
	delete(log, "tile/entries/001")
	must(w.look(log))
}

func TestALogThatGrowsDuringALookIsReadFromItsFullTiles(t *testing.T) {
	log := operator.log(entries("a", 0, 600))
	log[checkpointPath] = operator.log(entries("a", 0, 300))[checkpointPath]
	log["tile/1/000.p/1"] = log["tile/1/000.p/2"][:tlog.HashSize]
	if now := must(newWatcher(t).look(log)); now.Entries != 300 {
		t.Errorf("got %+v", now)
	}
}

func TestAForkLeavesAProofThatOtherCodeAccepts(t *testing.T) {
	for _, size := range []int{300, 301, 900} {
		w := newWatcher(t)
		w.accepts(entries("a", 0, 300))
		other := operator.log(slices.Concat(entries("a", 0, 10), entries("b", 10, 11), entries("a", 11, size)))
		w.raises(other, fork)
		kept := w.raises(other, fork) // A restart does not clear it.
		small, large := treeOf(kept["earlier.checkpoint"]), treeOf(kept["later.checkpoint"])
		root := large.Hash[:]
		if size > 300 {
			numbers, values := proofLines(t, kept["proof"])
			root = values[0][0]
			check(t, proof.VerifyConsistency(rfc6962.DefaultHasher, numbers[0], uint64(large.N), values[0][1:], root, large.Hash[:]))
		}
		if small.N != 300 || large.N != int64(size) || bytes.Equal(root, small.Hash[:]) {
			t.Errorf("%v and %v are no fork", small, large)
		}
		w.accepts(entries("a", 0, 400))
		w.at(other.inFolder(t, t.TempDir()), func(m *Monitor) {
			if got := m.Cautions(); len(got) != 1 || !strings.Contains(got[0], w.state+".alarm-") {
				t.Errorf("the alarm is forgotten: %q", got)
			}
		})
	}
}

func TestARollbackRaisesAnAlarm(t *testing.T) {
	honest := operator.log(entries("a", 0, 300))
	withTiles := func(checkpoint files) files {
		f := maps.Clone(honest)
		f[checkpointPath] = checkpoint[checkpointPath]
		return f
	}
	w := newWatcher(t)
	must(w.look(honest))
	for _, log := range []files{
		operator.log(entries("a", 0, 299)), operator.log(nil), operator.log(entries("b", 0, 100)), withTiles(operator.log(entries("a", 0, 299))),
	} {
		if kept := w.raises(log, rollback); !bytes.Equal(kept["earlier.checkpoint"], honest[checkpointPath]) || !bytes.Equal(kept["later.checkpoint"], log[checkpointPath]) {
			t.Errorf("kept %q", kept)
		}
	}
	w.raises(withTiles(operator.log(entries("b", 0, 100))), fork)
}

func TestABrieflyCachedCheckpointRaisesNoAlarm(t *testing.T) {
	w, old, log := newWatcher(t), operator.log(entries("a", 0, 5)), operator.log(entries("a", 0, 9))
	must(w.look(log))
	var asked atomic.Int32
	must(w.look(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/checkpoint" && asked.Add(1) <= confirmations {
			old.ServeHTTP(w, r)
		} else {
			log.ServeHTTP(w, r)
		}
	})))
}

func TestTwoSealsWithOneTagLeaveAProofThatOtherCodeAccepts(t *testing.T) {
	all := entries("a", 0, 700)
	all[650] = slices.Concat(all[3][:33], all[4][33:])
	for _, seenBefore := range []int{0, 10} {
		w := newWatcher(t)
		w.accepts(all[:seenBefore])
		w.raises(operator.log(all), secondHistory)
		kept := w.raises(operator.log(all), secondHistory)
		tree := treeOf(kept["later.checkpoint"])
		indexes, values := proofLines(t, kept["proof"])
		if !slices.Equal(indexes, []uint64{3, 650}) {
			t.Fatalf("it names the entries %v", indexes)
		}
		for i, v := range values {
			check(t, proof.VerifyInclusion(rfc6962.DefaultHasher, indexes[i], uint64(tree.N), rfc6962.DefaultHasher.HashLeaf(v[0]), v[1:], tree.Hash[:]))
		}
	}
}

func TestNoFileOfALogCanBeReplaced(t *testing.T) {
	// The tree's edge has several subtrees in one tile, and full tiles below it.
	honest, other := operator.log(entries("a", 0, 775)), operator.log(entries("b", 0, 775))
	for path := range honest {
		if path == checkpointPath {
			continue
		}
		log := maps.Clone(honest)
		log[path] = other[path]
		newWatcher(t).raises(log, mismatch)
		// Entries and their hashes, replaced together.
		if hashes := strings.Replace(path, "entries", "0", 1); hashes != path {
			log[hashes] = other[hashes]
			newWatcher(t).raises(log, mismatch)
		}
	}
}

func TestAServerThatFailsOrTalksNonsenseRaisesNoAlarm(t *testing.T) {
	var lured atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { lured.Store(true) }))
	defer elsewhere.Close()
	log := operator.log(entries("a", 0, 300))
	for name, answer := range map[string]http.HandlerFunc{
		"missing":    http.NotFound,
		"busy":       func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"empty":      func(http.ResponseWriter, *http.Request) {},
		"login page": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>Sign in\x1b[2J")) },
		"hang-up":    func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"redirect":   func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, elsewhere.URL, http.StatusFound) },
		"half": func(w http.ResponseWriter, r *http.Request) {
			content := log[r.URL.Path[1:]]
			_, _ = w.Write(content[:len(content)/2])
		},
		"endless": func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 64<<10))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWatcher(t)
			w.accepts(entries("a", 0, 5))
			for _, broken := range []string{"/checkpoint", "/tile/1/", "/tile/0/", "/tile/entries/"} {
				_, err := w.look(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if strings.HasPrefix(r.URL.Path, broken) {
						answer(w, r)
					} else {
						log.ServeHTTP(w, r)
					}
				}))
				wantError(t, err, "cannot read the log")
			}
			must(w.look(log))
		})
	}
	if lured.Load() {
		t.Error("a redirect was followed")
	}
}

func TestWithholdingEntriesDoesNotFreeALogFromItsCheckpoint(t *testing.T) {
	w, log := newWatcher(t), operator.log(entries("a", 0, 9))
	delete(log, "tile/entries/000.p/9")
	_, err := w.look(log)
	wantError(t, err, "tile/entries/000.p/9")
	w.raises(operator.log(entries("b", 0, 9)), fork)
}

func TestAStrangersCheckpointAccusesNobody(t *testing.T) {
	w, stranger := newWatcher(t), newSigner("another.example")
	w.accepts(entries("a", 0, 9))
	log := stranger.log(entries("b", 0, 3))
	_, err := w.look(log)
	wantError(t, err, "if it has changed its key")
	w.at(log.inFolder(t, t.TempDir()), func(m *Monitor) {
		_, err := m.Look(t.Context(), stranger.trust)
		wantError(t, err, "give each log a state of its own")
	})
}
