package admission

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

type attempt struct {
	release  func()
	err      error
	answered bool
}

func try(ctx context.Context, q *Queue, request Request) *attempt {
	a := &attempt{}
	go func() { a.release, a.err = q.Admit(ctx, request); a.answered = true }()
	synctest.Wait()
	return a
}

func TestRoomGoesToTheTenantWithFewestSessions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New(Capacity{Sessions: 2, Queue: 5, Wait: time.Minute})
		defer q.Close()
		first := try(t.Context(), q, Request{Tenant: "busy"})
		try(t.Context(), q, Request{Tenant: "busy"})
		earlier, later := try(t.Context(), q, Request{Tenant: "busy"}), try(t.Context(), q, Request{Tenant: "quiet"})
		first.release()
		synctest.Wait()
		if earlier.answered || later.release == nil {
			t.Errorf("busy %+v, quiet %+v; want only quiet admitted", earlier, later)
		}
	})
}

func TestOneTenantCannotFillTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New(Capacity{Sessions: 1, Queue: 3, Wait: time.Minute})
		defer q.Close()
		var busy []*attempt
		for range 5 {
			busy = append(busy, try(t.Context(), q, Request{Tenant: "busy"}))
		}
		quiet := try(t.Context(), q, Request{Tenant: "quiet"})
		if quiet.answered || busy[2].answered || !errors.Is(busy[3].err, ErrCapacity) || !errors.Is(busy[4].err, ErrCapacity) {
			t.Errorf("quiet %+v, busy %+v %+v %+v; want busy's newest two dropped", quiet, busy[2], busy[3], busy[4])
		}
	})
}

func TestSmallSessionsDoNotStarveALargeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New(Capacity{Sessions: 9, Queue: 9, MemoryBytes: 4, Wait: time.Minute})
		defer q.Close()
		first := try(t.Context(), q, Request{MemoryBytes: 1})
		large, small := try(t.Context(), q, Request{MemoryBytes: 4}), try(t.Context(), q, Request{MemoryBytes: 1})
		first.release()
		synctest.Wait()
		if large.release == nil || small.answered {
			t.Errorf("large %+v, small %+v; want the large one first", large, small)
		}
		if never := try(t.Context(), q, Request{MemoryBytes: 5}); !errors.Is(never.err, ErrTooBig) {
			t.Errorf("a session larger than the host: %+v", never)
		}
	})
}

func TestWaitingEndsAndLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New(Capacity{Sessions: 1, Queue: 9, Wait: time.Minute})
		request := Request{Tenant: "acme", Quota: 3}
		running := try(t.Context(), q, request)
		ctx, cancel := context.WithCancel(t.Context())
		canceled, patient := try(ctx, q, request), try(t.Context(), q, request)
		if over := try(t.Context(), q, request); !errors.Is(over.err, ErrQuota) {
			t.Errorf("queued creates do not count against the quota: %+v", over)
		}
		cancel()
		time.Sleep(2 * time.Minute)
		synctest.Wait()
		running.release()
		admitted, waiting := q.Load()
		if !errors.Is(canceled.err, context.Canceled) || !errors.Is(patient.err, ErrCapacity) || admitted+waiting != 0 {
			t.Errorf("canceled %v, patient %v, %d admitted, %d waiting", canceled.err, patient.err, admitted, waiting)
		}
	})
}
