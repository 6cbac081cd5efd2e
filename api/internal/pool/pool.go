// Package pool keeps VMs running in the room that sessions leave unused, so
// that a create need not wait for one. Each VM is handed out at most once, and
// never after it is known to be lost. Whoever has been admitted and then called
// MakeRoom finds the host within its capacity, pooled VMs included.
package pool

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"
)

const (
	// refillDelay leaves the CPU to the session that has just taken a VM.
	refillDelay = 250 * time.Millisecond
	// After a failure the wait doubles, from firstRetry to lastRetry.
	firstRetry, lastRetry = time.Second, 30 * time.Second
	checkEvery            = 2 * time.Second
)

// VM is what a pool holds.
type VM interface {
	// Lost is closed once it can serve no session.
	Lost() <-chan struct{}
	// Discard frees it, and says why it was lost if it was.
	Discard() error
}

// Plan is one pool.
type Plan[V VM] struct {
	// Name is for the log.
	Name  string
	Count int
	// MemoryBytes is what each VM counts for against the host's.
	MemoryBytes uint64
	// Start returns a VM that outlasts ctx.
	Start func(ctx context.Context) (V, error)
	// Outdated is asked every checkEvery whether a VM should be replaced.
	Outdated func(V) bool

	// turn lets one of its VMs start at a time. A template that is slow to boot holds up no other pool.
	turn chan struct{}
}

// Unused returns the room that no session holds, and a channel that is closed when there may be more.
type Unused func() (sessions int, memoryBytes uint64, freed <-chan struct{})

// Pools is safe for concurrent use.
type Pools[V VM] struct {
	unused Unused
	log    *slog.Logger

	mu sync.Mutex
	// places are oldest first.
	places []*place[V]
	// vacated is closed, and replaced, whenever places shrinks.
	vacated chan struct{}
}

// place is the room of one VM, from before its start until it is taken or gone.
type place[V VM] struct {
	memoryBytes uint64
	vm          V
	// ready means that vm is set; leaving, that it may no longer be taken.
	ready, leaving, taken bool
	// release ends the wait of the place's keeper.
	release context.CancelFunc
	gone    chan struct{}
}

// New returns pools that stay empty until Run.
func New[V VM](unused Unused, log *slog.Logger) *Pools[V] {
	return &Pools[V]{unused: unused, log: log, vacated: make(chan struct{})}
}

// Run keeps the pools full until ctx ends, and then discards what they hold.
func (p *Pools[V]) Run(ctx context.Context, plans []Plan[V]) {
	var keepers sync.WaitGroup
	for _, plan := range plans {
		plan.turn = make(chan struct{}, 1)
		for range plan.Count {
			keepers.Go(func() { p.keep(ctx, plan) })
		}
	}
	keepers.Wait()
}

// keep provides one VM after another.
func (p *Pools[V]) keep(ctx context.Context, plan Plan[V]) {
	for retry := firstRetry; ; {
		wait := refillDelay
		if err := p.provide(ctx, plan); err != nil {
			p.log.WarnContext(ctx, "a pooled VM failed", "pool", plan.Name, "error", err, "retry", retry)
			wait, retry = retry, min(2*retry, lastRetry)
		} else {
			retry = firstRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// provide starts one VM, and returns once that has been taken or is gone.
func (p *Pools[V]) provide(ctx context.Context, plan Plan[V]) error {
	ctx, release := context.WithCancel(ctx)
	defer release()
	at := &place[V]{memoryBytes: plan.MemoryBytes, release: release, gone: make(chan struct{})}
	if !p.awaitRoom(ctx, plan.turn, at) {
		return nil
	}
	defer p.vacate(at)
	vm, err := plan.Start(ctx)
	<-plan.turn
	if err != nil {
		if ctx.Err() != nil {
			return nil //nolint:nilerr // it was called off
		}
		return err
	}
	p.mu.Lock()
	at.vm, at.ready = vm, true
	p.mu.Unlock()

	plan.hold(ctx, vm)
	p.mu.Lock()
	taken := at.taken
	at.leaving = true
	p.mu.Unlock()
	if taken {
		return nil
	}
	return vm.Discard()
}

// hold returns once ctx ends, or vm is lost or outdated.
func (plan Plan[V]) hold(ctx context.Context, vm V) {
	for checks := time.Tick(checkEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-vm.Lost():
			return
		case <-checks:
			if plan.Outdated(vm) {
				return
			}
		}
	}
}

// awaitRoom returns true with the place entered and the turn held.
func (p *Pools[V]) awaitRoom(ctx context.Context, turn chan struct{}, at *place[V]) bool {
	for {
		select {
		case turn <- struct{}{}:
		case <-ctx.Done():
			return false
		}
		p.mu.Lock()
		sessions, memory, freed := p.unused()
		vacated := p.vacated
		entered := ctx.Err() == nil && fit(append(slices.Clip(p.places), at), sessions, memory)
		if entered {
			p.places = append(p.places, at)
		}
		p.mu.Unlock()
		if entered {
			return true
		}
		<-turn
		select {
		case <-freed:
		case <-vacated:
		case <-ctx.Done():
			return false
		}
	}
}

func fit[V VM](places []*place[V], sessions int, memoryBytes uint64) bool {
	var used uint64
	for _, at := range places {
		used += at.memoryBytes
	}
	return len(places) <= sessions && used <= memoryBytes
}

func (p *Pools[V]) vacate(at *place[V]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.remove(at)
	close(at.gone)
	close(p.vacated)
	p.vacated = make(chan struct{})
}

func (p *Pools[V]) remove(at *place[V]) {
	p.places = slices.DeleteFunc(p.places, func(other *place[V]) bool { return other == at })
}

func (at *place[V]) available() bool {
	if !at.ready || at.leaving {
		return false
	}
	select {
	case <-at.vm.Lost():
		return false
	default:
		return true
	}
}

// Take hands over the oldest VM that suits, and says how much memory it counted for.
func (p *Pools[V]) Take(suits func(V) bool) (vm V, memoryBytes uint64, found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, at := range p.places {
		if at.available() && suits(at.vm) {
			at.taken = true
			p.remove(at)
			at.release()
			return at.vm, at.memoryBytes, true
		}
	}
	return vm, 0, false
}

// MakeRoom discards VMs, newest first, until the rest fit beside the admitted
// sessions. It returns once they are gone.
func (p *Pools[V]) MakeRoom(ctx context.Context) error {
	p.mu.Lock()
	sessions, memory, _ := p.unused()
	var awaited []*place[V]
	if !fit(p.places, sessions, memory) {
		staying := slices.DeleteFunc(slices.Clone(p.places), func(at *place[V]) bool { return at.leaving })
		for ; !fit(staying, sessions, memory); staying = staying[:len(staying)-1] {
			newest := staying[len(staying)-1]
			newest.leaving = true
			newest.release()
		}
		awaited = slices.DeleteFunc(slices.Clone(p.places), func(at *place[V]) bool { return !at.leaving })
	}
	p.mu.Unlock()
	for _, at := range awaited {
		select {
		case <-at.gone:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Ready counts the VMs that could be taken now.
func (p *Pools[V]) Ready() (count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, at := range p.places {
		if at.available() {
			count++
		}
	}
	return count
}
