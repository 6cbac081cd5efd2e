// Package admission decides which session starts next on a full host. The
// queue is bounded and fair: room goes to the waiting tenant that has the
// fewest sessions, and no tenant can fill the queue against the others.
package admission

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"
)

// Why a session was not admitted.
var (
	ErrQuota    = errors.New("the tenant has all the sessions that its quota allows")
	ErrCapacity = errors.New("the host is at capacity")
	ErrTooBig   = errors.New("the session needs more memory than the whole host offers")
	ErrClosed   = errors.New("the host takes no new sessions")
)

// Capacity is the host's. Zero MemoryBytes is unbounded.
type Capacity struct {
	Sessions, Queue int
	MemoryBytes     uint64
	Wait            time.Duration
}

// Request is for one session. Zero Quota is unbounded.
type Request struct {
	Tenant      string
	Quota       int
	MemoryBytes uint64
}

type waiter struct {
	Request
	answer chan error
}

// Queue is safe for concurrent use.
type Queue struct {
	capacity Capacity

	mu       sync.Mutex
	running  map[string]int
	sessions int
	memory   uint64
	waiting  []*waiter // oldest first
	closed   bool
	// freed is closed, and replaced, whenever a session gives its room back.
	freed chan struct{}
}

// New returns an empty queue.
func New(capacity Capacity) *Queue {
	return &Queue{capacity: capacity, running: map[string]int{}, freed: make(chan struct{})}
}

// Admit waits for room, which the caller gives back by calling release once.
func (q *Queue) Admit(ctx context.Context, request Request) (release func(), err error) {
	w := &waiter{request, make(chan error, 1)}
	if err := q.join(w); err != nil {
		return nil, err
	}
	select {
	case err = <-w.answer:
	case <-ctx.Done():
		err = q.leave(w, context.Cause(ctx))
	case <-time.After(q.capacity.Wait):
		err = q.leave(w, ErrCapacity)
	}
	if err != nil {
		return nil, err
	}
	return func() { q.release(request) }, nil
}

func (q *Queue) join(w *waiter) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		return ErrClosed
	case q.capacity.MemoryBytes != 0 && w.MemoryBytes > q.capacity.MemoryBytes:
		return ErrTooBig
	case w.Quota != 0 && q.running[w.Tenant]+q.queued()[w.Tenant] >= w.Quota:
		return ErrQuota
	}
	q.waiting = append(q.waiting, w)
	q.grant()
	if len(q.waiting) > q.capacity.Queue {
		// The newest request of the tenant with the most in the queue.
		queued, last := q.queued(), len(q.waiting)-1
		for i, other := range slices.Backward(q.waiting) {
			if queued[other.Tenant] > queued[q.waiting[last].Tenant] {
				last = i
			}
		}
		q.answer(last, ErrCapacity)
		q.grant()
	}
	return nil
}

func (q *Queue) queued() map[string]int {
	counts := map[string]int{}
	for _, w := range q.waiting {
		counts[w.Tenant]++
	}
	return counts
}

func (q *Queue) answer(i int, err error) {
	q.waiting[i].answer <- err
	q.waiting = slices.Delete(q.waiting, i, i+1)
}

// grant never skips the one whose turn it is, so small sessions cannot starve a large one.
func (q *Queue) grant() {
	for len(q.waiting) > 0 && q.sessions < q.capacity.Sessions {
		next := 0
		for i, w := range q.waiting {
			if q.running[w.Tenant] < q.running[q.waiting[next].Tenant] {
				next = i
			}
		}
		w := q.waiting[next]
		if q.capacity.MemoryBytes != 0 && q.memory+w.MemoryBytes > q.capacity.MemoryBytes {
			return
		}
		q.running[w.Tenant]++
		q.sessions++
		q.memory += w.MemoryBytes
		q.answer(next, nil)
	}
}

// leave gives up with err, unless an answer has just come.
func (q *Queue) leave(w *waiter, err error) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := slices.Index(q.waiting, w); i >= 0 {
		q.answer(i, err)
		q.grant()
	}
	return <-w.answer
}

func (q *Queue) release(request Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.running[request.Tenant]--; q.running[request.Tenant] == 0 {
		delete(q.running, request.Tenant)
	}
	q.sessions--
	q.memory -= request.MemoryBytes
	q.grant()
	close(q.freed)
	q.freed = make(chan struct{})
}

// Unused returns the room that no session holds, and a channel that is closed
// when there may be more. Admit pays no heed to what is put there meanwhile.
func (q *Queue) Unused() (sessions int, memoryBytes uint64, freed <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.capacity.Sessions - q.sessions, cmp.Or(q.capacity.MemoryBytes, math.MaxUint64) - q.memory, q.freed
}

// Close refuses all who wait, and all who come.
func (q *Queue) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	for len(q.waiting) > 0 {
		q.answer(0, ErrClosed)
	}
}

// Load counts the sessions that hold room, and those that wait for it.
func (q *Queue) Load() (admitted, waiting int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.sessions, len(q.waiting)
}
