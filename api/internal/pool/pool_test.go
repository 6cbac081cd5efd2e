package pool

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glassbox/glassbox/api/internal/admission"
)

const startTime, stopTime = time.Second, 100 * time.Millisecond

// host counts the VMs that exist, from the first moment of their start to the last of their end.
type host struct {
	*Pools[*vm]
	queue *admission.Queue
	stop  func()

	mu           sync.Mutex
	all          []*vm
	alive, tries int
	broken       bool
}

type vm struct {
	host *host
	lost chan struct{}
	old  bool
}

func (v *vm) Lost() <-chan struct{} { return v.lost }

func (v *vm) Discard() error {
	time.Sleep(stopTime)
	v.host.with(func() { v.host.alive-- })
	return nil
}

func (h *host) with(do func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	do()
}

func (h *host) start(ctx context.Context) (_ *vm, err error) {
	v := &vm{host: h, lost: make(chan struct{})}
	h.with(func() {
		h.alive, h.tries, h.all = h.alive+1, h.tries+1, append(h.all, v)
		if h.broken {
			err = errors.New("broken")
		}
	})
	select {
	case <-time.After(startTime):
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return nil, errors.Join(err, v.Discard())
	}
	return v, nil
}

func (h *host) outdated(v *vm) (old bool) {
	h.with(func() { old = v.old })
	return old
}

func newHost(t *testing.T, capacity admission.Capacity, count int) *host {
	capacity.Wait = time.Minute
	h := &host{queue: admission.New(capacity)}
	h.Pools = New[*vm](h.queue.Unused, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { h.Run(ctx, []Plan[*vm]{{Count: count, MemoryBytes: 10, Start: h.start, Outdated: h.outdated}}) })
	h.stop = func() { cancel(); running.Wait() }
	t.Cleanup(h.stop)
	return h
}

func (h *host) admit(t *testing.T, memory uint64) (release func()) {
	t.Helper()
	release, err := h.queue.Admit(t.Context(), admission.Request{MemoryBytes: memory})
	if err := errors.Join(err, h.MakeRoom(t.Context())); err != nil {
		t.Fatal(err)
	}
	return release
}

func (h *host) has(t *testing.T, alive, ready int) {
	t.Helper()
	h.with(func() {
		if h.alive != alive || h.Ready() != ready {
			t.Errorf("%d VMs, %d of them ready; want %d and %d", h.alive, h.Ready(), alive, ready)
		}
	})
}

func anyVM(*vm) bool { return true }

func settle() { time.Sleep(time.Minute); synctest.Wait() }

func TestEachVMIsTakenOnceAndReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t, admission.Capacity{Sessions: 10}, 3)
		settle()
		if _, _, found := h.Take(func(*vm) bool { return false }); found {
			t.Error("took a VM that does not suit")
		}
		taken, count := map[*vm]bool{}, 0
		var takers sync.WaitGroup
		for range 8 {
			takers.Go(func() {
				if v, _, found := h.Take(anyVM); found {
					h.with(func() { taken[v], count = true, count+1 })
				}
			})
		}
		takers.Wait()
		if len(taken) != 3 || count != 3 {
			t.Errorf("%d takers got %d VMs, want 3 and 3", count, len(taken))
		}
		settle()
		h.has(t, 6, 3)
		h.stop()
		h.has(t, 3, 0)
	})
}

func TestALostVMIsNeverTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t, admission.Capacity{Sessions: 10}, 1)
		settle()
		h.with(func() { close(h.all[0].lost) })
		if _, _, found := h.Take(anyVM); found {
			t.Error("took a lost VM")
		}
		settle()
		h.has(t, 1, 1)
	})
}

func TestAnOutdatedVMIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t, admission.Capacity{Sessions: 1}, 1)
		settle()
		h.with(func() { h.all[0].old = true })
		settle()
		h.has(t, 1, 1)
		if v, _, found := h.Take(anyVM); !found || h.outdated(v) {
			t.Errorf("took %+v", v)
		}
	})
}

func TestPooledVMsGiveWayAndComeBack(t *testing.T) {
	for _, capacity := range []admission.Capacity{{Sessions: 3}, {Sessions: 10, MemoryBytes: 30}} {
		synctest.Test(t, func(t *testing.T) {
			h := newHost(t, capacity, 2)
			settle()
			h.admit(t, 10)
			h.has(t, 2, 2)
			h.admit(t, 10)
			h.has(t, 1, 1)
			release := h.admit(t, 10)
			h.has(t, 0, 0)
			settle()
			h.has(t, 0, 0)
			release()
			settle()
			h.has(t, 1, 1)
		})
	}
}

func TestAStartingVMGivesWayFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t, admission.Capacity{Sessions: 2}, 2)
		time.Sleep(startTime + startTime/2)
		h.has(t, 2, 1)
		h.admit(t, 10)
		h.has(t, 1, 1)
	})
}

func TestFailedStartsAreRetriedEverMoreSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t, admission.Capacity{Sessions: 2}, 1)
		settle()
		h.with(func() { h.broken = true; close(h.all[0].lost) })
		time.Sleep(5 * time.Minute)
		h.with(func() {
			if h.broken = false; h.tries < 5 || h.tries > 20 {
				t.Errorf("%d tries in five minutes", h.tries)
			}
		})
		settle()
		h.has(t, 1, 1)
	})
}
