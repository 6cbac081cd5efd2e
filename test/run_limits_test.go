//go:build linux

package test

import (
	"slices"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
)

// survivors returns the sleeps that had not exited before the first event of a kind.
func survivors(t *testing.T, events []recorded, started int, before string) map[uint64]bool {
	t.Helper()
	alive := map[uint64]bool{}
	for _, e := range events[:slices.IndexFunc(events, func(e recorded) bool { return e.Kind == before })] {
		if strings.HasSuffix(string(e.GetExec().GetExecutable().GetPath()), "/sleep") {
			alive[e.GetProcess().GetId()] = true
			started--
		} else if e.Kind == event.ProcessExit {
			delete(alive, e.GetProcess().GetId())
		}
	}
	if started != 0 {
		t.Fatalf("%d sleeps never started", started)
	}
	return alive
}

func TestRunDoesNotWaitForABackgroundChild(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.shell(`sleep 300 & until [ "$(cat /proc/$!/comm)" = sleep ]; do :; done`, "--timeout", "1m").is(t, 0)
	if alive := survivors(t, h.events("last"), 1, event.SessionClose); len(alive) > 0 {
		t.Errorf("processes %v outlived the session", alive)
	}
}

func TestRunTimesOutAWholeTree(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.shell("sleep 300 & setsid sleep 300 & wait", "--timeout", "5s").is(t, 124, "timed out", "--timeout")
	if alive := survivors(t, h.events("last"), 2, event.CommandEnd); len(alive) > 0 {
		t.Errorf("processes %v outlived the timeout", alive)
	}
	h.endedAtLimit(event.LimitExecutionTime, "timed_out")
}

func TestRunNamesTheLimitThatWasHit(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		limit, value, script string
		code                 int
		says, reason         string
	}{
		{event.LimitMemory, "32M", "exec tail /dev/zero", 128 + 9, "the memory limit is 32MiB", "out_of_memory"},
		{event.LimitDisk, "8M", "head -c 64M /dev/zero >/full", 1, "the disk limit is 8MiB", "disk_full"},
		{event.LimitProcesses, "20", "while :; do sleep 300 & done", 2, "the process limit is 20", "process_limit"},
	} {
		t.Run(c.limit, func(t *testing.T) {
			h := newHost(t)
			h.shell(c.script, "--"+c.limit, c.value, "--timeout", "2m").is(t, c.code, c.says, "--"+c.limit)
			h.endedAtLimit(c.limit, c.reason)
		})
	}
}

func TestRunRefusesACopyThatExceedsTheDisk(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.write("big", strings.Repeat("x", 4<<20))
	h.shell("echo ran", "--disk", "1M", "--copy", "big:/big").is(t, 125, "disk", "raise").prints(t, "")
	h.verify("last").is(t, 0)
}

func (h *host) endedAtLimit(limit, reason string) {
	h.t.Helper()
	if !slices.ContainsFunc(h.events("last"), func(e recorded) bool { return e.GetLimit().GetLimit() == limit }) {
		h.t.Errorf("no event for the %s limit", limit)
	}
	if got := h.only(event.CommandEnd).GetCommandEnd().GetReason(); got != reason {
		h.t.Errorf("the command ended as %s, want %s", got, reason)
	}
	h.verify("last").is(h.t, 0)
}
