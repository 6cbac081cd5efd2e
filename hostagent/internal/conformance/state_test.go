//go:build linux && amd64

package conformance

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/verify"
)

// remembered prints a file, a file that is only in memory, and what a background process holds.
const remembered = "cat /note; sha256sum </dev/shm/noise; grep -z ^HELD= /proc/$(cat /pid)/environ"

// remember gives the session some state, and returns a word that only its memory has.
func (s session) remember(t *testing.T) (word string) {
	t.Helper()
	half := rand.Text()
	s.run(t, "echo kept >/note; head -c 4M /dev/urandom >/dev/shm/noise; half="+half+
		"; HELD=$half$half sleep 3000 >/dev/null 2>&1 & echo $! >/pid; until grep -qz ^HELD= /proc/$!/environ; do sleep 0.1; done")
	return half + half
}

func (s session) pause(t *testing.T) *hostagent.Paused {
	t.Helper()
	paused := succeeds(s.host.Pause(t.Context(), s.host.records, s.Session, hostagent.PauseRequest{Reason: "requested"}))(t)
	if s.vmmRuns(t) {
		t.Error("the VMM outlived the pause")
	}
	return paused
}

func (h *host) resume(t *testing.T, paused *hostagent.Paused) session {
	t.Helper()
	resumed, _, err := paused.Resume(t.Context(), hostagent.ResumeRequest{
		Reason: "requested", Deadline: time.Now().Add(time.Hour), Gateway: h.world.Gateway(),
	})
	if err != nil {
		t.Fatal(err)
	}
	return h.own(t, resumed)
}

func (h *host) pausesAndResumes(t *testing.T) {
	s := h.start(t, nil)
	word := s.remember(t)
	want := s.run(t, remembered)
	// The second pause saves a machine that came from the first.
	for round := range 2 {
		paused := s.pause(t)
		h.storesNoPlainText(t, s, word)
		s = h.resume(t, paused)
		if got := s.run(t, remembered); got != want {
			t.Fatalf("after pause %d it has %q, and had %q", round+1, got, want)
		}
		want = s.run(t, fmt.Sprintf("echo %d | tee -a /note >>/dev/shm/noise; %s", round, remembered))
	}
	s.sensesProcessesAndFiles(t)
	s.reachesAnAllowedHost(t)
	_, receipt := s.end(t, hostagent.ReasonCompleted)
	if report := s.verdict(t, receipt); report.Verdict != verify.Intact || report.Kinds[event.VMStart] != 3 || report.Kinds[event.Finding] > 0 {
		t.Errorf("%+v\n%v%v", report, s.events(t, event.Finding), s.events(t, event.Gap))
	}
}

func (h *host) forks(t *testing.T) {
	parent := h.start(t, nil)
	parent.remember(t)
	want := parent.run(t, remembered)
	taken, _, err := parent.pause(t).Snapshot(t.Context(), hostagent.SnapshotRequest{Lifetime: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	if changes, findings := parent.changes(t), parent.events(t, event.Finding); !slices.Contains(changes, "created /note") || len(findings) > 0 {
		t.Errorf("the snapshot's changes are %q, with the findings %v", changes, findings)
	}
	from := succeeds(h.OpenSnapshot(h.records, taken))(t)
	var forks [2]session
	var drawn [2]string
	// The first still runs, and has written to the memory and the disk that the second begins from.
	for i := range forks {
		forks[i] = h.own(t, succeeds(from.Fork(t.Context(), h.spec(succeeds(from.Limits(nil))(t))))(t))
		drawn[i] = forks[i].run(t, "od -An -N16 -tx1 /dev/urandom")
		if got := forks[i].run(t, remembered+"; echo own | tee -a /note >>/dev/shm/noise; sync /note"); got != want {
			t.Errorf("fork %d has %q, and its parent had %q", i+1, got, want)
		}
	}
	if drawn[0] == drawn[1] {
		t.Errorf("both forks drew %q", drawn[0])
	}
	for _, fork := range forks {
		if report, changes := fork.endClean(t), fork.changes(t); report.Ancestors != 1 || !slices.Equal(changes, []string{"changed /note"}) {
			t.Errorf("a fork proves %d ancestors, and its changes are %q", report.Ancestors, changes)
		}
	}
}

func (h *host) storesNoPlainText(t *testing.T, paused session, word string) {
	t.Helper()
	stored := 0
	err := filepath.WalkDir(filepath.Join(h.data, "paused", paused.ID().String()), func(path string, entry fs.DirEntry, err error) error {
		// The root is the template's image.
		if err != nil || entry.IsDir() || entry.Name() == "root" {
			return err
		}
		content, err := os.ReadFile(path)
		if stored += len(content); bytes.Contains(content, []byte(word)) {
			t.Errorf("%s has the guest's memory in plain text", path)
		}
		return err
	})
	if err != nil || stored < 4<<20 || stored > 512<<20 {
		t.Errorf("%d bytes were saved, which should be the memory in use and not all of the RAM: %v", stored, err)
	}
}
