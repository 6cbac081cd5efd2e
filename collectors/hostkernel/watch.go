//go:build linux

package hostkernel

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/collectors/hostkernel/internal/bpf"
	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Watch follows one VMM, from its exec to its end.
type Watch struct {
	sensor   *Sensor
	id       uint64
	onEscape func(what string)
	// news has a token while there may be events to report. End closes it.
	news chan struct{}

	mu               sync.Mutex
	pidfd            int
	guestRuns, ended bool
	escape           string
	lateCalls        int
	allowed          []string
	folder           folder
}

// Watch marks a process, whose main thread must wait for that and then exec the
// VMM. onEscape is called at most once, just before the VMM is killed, and must
// not block. The caller keeps pidfd, and must call End.
func (s *Sensor) Watch(pidfd int, onEscape func(what string)) (*Watch, error) {
	own, err := unix.FcntlInt(uintptr(pidfd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("mark the VMM: %w", err)
	}
	w := &Watch{sensor: s, pidfd: own, onEscape: onEscape, news: make(chan struct{}, 1), folder: folder{untold: map[judged]uint64{}}}
	s.mu.Lock()
	s.lastID++
	w.id, s.watches[s.lastID] = s.lastID, w
	s.mu.Unlock()
	if err = s.objects.Losses.Put(w.id, uint64(0)); err == nil {
		err = s.objects.Marks.Put(int32(own), bpf.WatchMark{Watch: w.id})
	}
	if err != nil {
		w.End()
		return nil, fmt.Errorf("mark the VMM: %w", err)
	}
	return w, nil
}

// Confine ends the VMM's start-up. Call it before the guest runs.
func (w *Watch) Confine() error {
	err := w.sensor.catchUp()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.guestRuns = true
	w.folder.tellCounts()
	w.announce()
	return err
}

// AllowOpens makes one open of each path known behaviour, for a VMM that has been asked to write there.
func (w *Watch) AllowOpens(paths ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.allowed = slices.Clone(paths)
}

func (w *Watch) spendAllowance(a action) bool {
	at := slices.Index(w.allowed, a.path)
	if at < 0 || a.call != "open" && a.call != "openat" {
		return false
	}
	w.allowed = slices.Delete(w.allowed, at, at+1)
	return true
}

func (w *Watch) see(a action) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended || a.ignored() {
		return
	}
	late := w.guestRuns && (a.kind == event.VMMOpen || a.kind == event.VMMSocket)
	if late {
		w.lateCalls++
	}
	known := a.known(w.sensor.vmm, w.guestRuns) || w.spendAllowance(a)
	seen := judged{a, !known || late && w.lateCalls > mostLateCalls}
	if !seen.unexpected || w.escape != "" {
		w.folder.add(seen, w.guestRuns)
		w.announce()
		return
	}
	w.escape = a.String()
	w.onEscape(w.escape)
	_ = unix.PidfdSendSignal(w.pidfd, unix.SIGKILL, nil, 0) // fails only if it has ended
	w.folder.tellCounts()
	w.folder.tell(seen)
	w.folder.ready = append(w.folder.ready, event.Observation{Kind: event.Finding, Outcome: event.Failure, Detail: &glassboxv1.Detail{
		Body: &glassboxv1.Detail_Finding{Finding: &glassboxv1.Finding{Reason: event.FindingEscape, Message: w.escape, Subject: []byte(a.path)}},
	}})
	w.announce()
}

func (w *Watch) announce() {
	if len(w.folder.ready) > 0 && !w.ended {
		select {
		case w.news <- struct{}{}:
		default:
		}
	}
}

// Report passes on the watch's events, from its first, and returns after End.
// However long report takes, the watch goes on.
func (w *Watch) Report(report func(...event.Observation)) {
	for range w.news {
		w.mu.Lock()
		ready := w.folder.ready
		w.folder.ready = nil
		w.mu.Unlock()
		if len(ready) > 0 {
			report(ready...)
		}
	}
}

// Summary is how a watch came out.
type Summary struct {
	// Escape says what the VMM did, if it left its known behaviour.
	Escape string
	// Incomplete says what may have gone unseen, if anything. A gap event says so too.
	Incomplete string
}

// End takes the last records. Call it once, when the VMM is gone.
func (w *Watch) End() Summary {
	s := w.sensor
	var lost uint64
	err := errors.Join(s.catchUp(), s.objects.Losses.LookupAndDelete(w.id, &lost))
	s.mu.Lock()
	delete(s.watches, w.id)
	s.mu.Unlock()

	w.mu.Lock()
	defer w.mu.Unlock()
	summary := Summary{Escape: w.escape}
	if err != nil {
		summary.Incomplete = "the host kernel's last records could not be read: " + err.Error()
	} else if lost > 0 {
		summary.Incomplete = fmt.Sprintf("the host's kernel lost %d records of the VMM", lost)
	}
	w.folder.tellCounts()
	if summary.Incomplete != "" {
		w.folder.ready = append(w.folder.ready, event.Observation{Kind: event.Gap, Outcome: event.Failure, Detail: &glassboxv1.Detail{
			Body: &glassboxv1.Detail_Gap{Gap: &glassboxv1.Gap{Reason: "records_lost", Lost: lost, Message: summary.Incomplete}},
		}})
	}
	w.announce()
	w.ended = true
	close(w.news)
	unix.Close(w.pidfd)
	return summary
}
