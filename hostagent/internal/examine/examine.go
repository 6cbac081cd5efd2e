// Package examine holds the guest's account against what the host saw for
// itself. A finding accuses the guest's kernel, so every doubt goes to the guest,
// and what cannot be examined is declared instead. It does no I/O.
package examine

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// What is examined, as a coverage statement names it.
const (
	Files       = "files"
	Connections = "connections"
)

// named is how many cases of one reason get a finding of their own.
const named = 100

// Examiner is for one session, and safe for concurrent use.
type Examiner struct {
	mu sync.Mutex
	// files is nil once they cannot be examined.
	files *account
	// mayMount is whether an honest guest lets its workload mount and chroot.
	mayMount bool
	excused  map[string]string
	cases    map[string]uint64
}

// New returns an examiner that has heard nothing.
func New(mayMount bool) *Examiner {
	return &Examiner{mayMount: mayMount, files: newAccount(), excused: map[string]string{}, cases: map[string]uint64{}}
}

// Hear takes the guest's events in order, before they are masked.
func (e *Examiner) Hear(seen event.Observation) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch action := seen.Detail.GetGuarded().GetAction(); {
	case e.files == nil || seen.Outcome == event.Denied:
	case e.mayMount && (action == "mount" || action == "pivot_root" || action == "chroot"):
		e.excuse(Files, "the workload used "+action+", and so chose the paths in its record")
	default:
		e.files.add(seen.Kind, seen.Detail.GetFile())
		e.dropOvergrown()
	}
}

func (e *Examiner) dropOvergrown() {
	if why := e.files.overgrown(); why != "" {
		e.excuse(Files, why)
	}
}

// Excuse gives up examining Files or Connections.
func (e *Examiner) Excuse(what, why string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.excuse(what, why)
}

func (e *Examiner) excuse(what, why string) {
	if e.excused[what] == "" {
		e.excused[what] = why
	}
	if what == Files {
		e.files = nil
	}
}

// Change returns the finding, if any, for a change on the disk. The guest must have had its last word.
func (e *Examiner) Change(change *glassboxv1.DiskChange) []event.Observation {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.files == nil {
		return nil
	}
	defer e.dropOvergrown()
	if e.files.explains(change) {
		return nil
	}
	return e.accuse(event.FindingUnreportedFile, change.GetPath(), "the disk shows that a file was "+change.GetChange()+", and the guest's kernel never reported it")
}

// Unclaimed returns the finding, if any, for a connection that no process in the guest's account made.
func (e *Examiner) Unclaimed(to netip.AddrPort) []event.Observation {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.accuse(event.FindingUnreportedConnection, []byte(to.String()), "the gateway saw a connection that the guest's kernel never reported")
}

func (e *Examiner) accuse(reason string, subject []byte, message string) []event.Observation {
	if e.cases[reason]++; e.cases[reason] > named {
		return nil
	}
	return []event.Observation{finding(&glassboxv1.Finding{Reason: reason, Subject: slices.Clone(subject), Message: message, Count: 1})}
}

func finding(f *glassboxv1.Finding) event.Observation {
	return event.Observation{Kind: event.Finding, Outcome: event.Failure, Detail: &glassboxv1.Detail{Body: &glassboxv1.Detail_Finding{Finding: f}}}
}

// Rest returns one finding for all the cases of a reason that have had none of their own.
func (e *Examiner) Rest(reason string) []event.Observation {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.cases[reason] <= named {
		return nil
	}
	rest := e.cases[reason] - named
	return []event.Observation{finding(&glassboxv1.Finding{Reason: reason, Count: rest, Message: fmt.Sprint(rest, " more, only counted")})}
}

// Cover says what was examined, and why the rest was not.
func (e *Examiner) Cover(coverage *glassboxv1.Coverage) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, what := range []string{Files, Connections} {
		if why := e.excused[what]; why != "" {
			coverage.Missing["examining "+what] = why
		} else {
			coverage.Examined = append(coverage.Examined, what)
		}
	}
}
