//go:build linux

package hostkernel

import (
	"path"
	"strings"

	"github.com/glassbox/glassbox/collectors/hostkernel/internal/bpf"
	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// mostDistinct bounds a watch's memory and events. Past it, only kinds are told apart.
const mostDistinct = 64

// judged is an action with its verdict.
type judged struct {
	action
	unexpected bool
}

// folder turns any number of actions into few events, and loses count of none.
type folder struct {
	// untold counts what no event stands for yet; order has its keys as they first came.
	untold map[judged]uint64
	order  []judged
	ready  []event.Observation
}

// add tells an action at once if it is the first of its like, and otherwise counts it.
func (f *folder) add(j judged, guestRuns bool) {
	grouped := false
	if !guestRuns && !j.unexpected && j.kind == event.VMMOpen {
		j.action, grouped = startUpGroup(j.action)
	}
	if _, seen := f.untold[j]; !seen && len(f.order) >= mostDistinct {
		j.action = action{sighting: j.sighting, kind: j.kind, failed: j.failed}
	}
	_, seen := f.untold[j]
	switch {
	case !seen && !grouped:
		f.tell(j)
	case !seen:
		f.untold[j], f.order = 1, append(f.order, j)
	case j.sighting != bpf.WatchSightingSIGHTING_OOM && j.sighting != bpf.WatchSightingSIGHTING_SIGSYS:
		f.untold[j]++ // but not a death, which each thread reports
	}
}

// tell makes an event of an action that has not come before.
func (f *folder) tell(j judged) {
	f.untold[j], f.order = 0, append(f.order, j)
	f.ready = append(f.ready, j.observation(1))
}

// tellCounts makes events of all that has been counted.
func (f *folder) tellCounts() {
	for _, j := range f.order {
		if count := f.untold[j]; count > 0 {
			f.untold[j] = 0
			f.ready = append(f.ready, j.observation(count))
		}
	}
}

// startUpGroup replaces the name of an everyday start-up open with a pattern.
func startUpGroup(a action) (_ action, grouped bool) {
	group := action{sighting: a.sighting, kind: a.kind, pid: a.pid, failed: a.failed}
	switch {
	case a.failed:
		group.path = "*"
	case strings.HasPrefix(a.path, "/proc/self/"):
		group.path = "/proc/self/*"
	case a.onlyReads() && strings.Contains(path.Base(a.path), ".so"):
		group.path = "*.so*"
	case a.onlyReads() && strings.Contains(a.path, "/share/"):
		group.path = "*/share/*"
	default:
		return a, false
	}
	return group, true
}

func (j judged) observation(count uint64) event.Observation {
	outcome := event.Success
	if j.failed {
		outcome = event.Failure
	} else if j.sighting == bpf.WatchSightingSIGHTING_CALL_32 {
		outcome = event.Attempt
	}
	return event.Observation{Kind: j.kind, Outcome: outcome, Detail: &glassboxv1.Detail{Body: &glassboxv1.Detail_Vmm{Vmm: &glassboxv1.VmmAction{
		Pid: j.pid, Path: []byte(j.path), Flags: j.flags, Call: j.call, Family: j.family,
		Signal: j.signal, OtherPid: j.other, Unexpected: j.unexpected, Count: count,
	}}}}
}
