//go:build linux

package test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestAPILimits(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve(`
tenant_defaults:
  default_limits: {processes: 20}
tenants:
  small:
    default_limits: {memory_bytes: 32Mi, disk_bytes: 8Mi, execution_time: 100s, lifetime: 600s}
    max_limits: {memory_bytes: 64Mi, disk_bytes: 16Mi, processes: 40, cpu_millis: 1000, execution_time: 200s, lifetime: 900s}
  single: {max_sessions: 1}
  hasty: {requests_per_second: 1}
  patient: {max_open_calls: 2}
`)
	small, neighbour := s.as("small").sandbox(t, nil), s.as("neighbour").sandbox(t, nil)

	t.Run("a tenant's defaults fill in, and its ceilings refuse", func(t *testing.T) {
		want := &glassboxv1.Limits{MemoryBytes: 32 << 20, DiskBytes: 8 << 20, Processes: 20, CpuMillis: 1000, ExecutionTime: inSeconds(100), Lifetime: inSeconds(600)}
		if got := small.get(t).Limits; !proto.Equal(got, want) {
			t.Errorf("the limits are {%v}, want {%v}", got, want)
		}
		for field, limits := range map[string]*glassboxv1.Limits{
			"memory": {MemoryBytes: 64<<20 + 1}, "disk": {DiskBytes: 17 << 20}, "processes": {Processes: 41}, "cpu": {CpuMillis: 1001},
			"execution_time": {ExecutionTime: inSeconds(201)}, "lifetime": {Lifetime: inSeconds(901)},
		} {
			fails(small.CreateSession(t.Context(), &glassboxv1.CreateSessionRequest{Limits: limits}))(t, "tenant_quota", field)
		}
		fails(small.CreateSession(t.Context(), &glassboxv1.CreateSessionRequest{Limits: &glassboxv1.Limits{MemoryBytes: 1}}))(t, "invalid_request", "memory")
		fails(neighbour.CreateSession(t.Context(), &glassboxv1.CreateSessionRequest{Limits: &glassboxv1.Limits{MemoryBytes: 4<<30 + 1}}))(t, "tenant_quota", "memory")
		fails(small.Run(t.Context(), &glassboxv1.RunRequest{SessionId: small.id, Argv: []string{"true"}, Timeout: inSeconds(101)}))(t, "invalid_request", "timeout")
	})

	for _, c := range []struct {
		limit, script, reason string
		code                  int32
	}{
		{event.LimitMemory, "exec tail /dev/zero", "out_of_memory", 137},
		{event.LimitDisk, "cat /dev/zero >/full || { rm /full; exit 1; }", "disk_full", 1},
		{event.LimitProcesses, "while :; do sleep 300 & done", "process_limit", 2},
	} {
		t.Run("the "+c.limit+" limit is a result and an event, and harms no one", func(t *testing.T) {
			got := small.run(t, c.script).Execution
			resultIs(t, got.Result, c.reason, c.code, workloadFault)
			small.awaitLimit(t, c.limit)
			neighbour.prints(t, "echo unharmed | tee /file", "unharmed\n")
			succeeds(small.KillExecution(t.Context(), &glassboxv1.KillExecutionRequest{ExecutionId: got.Id}))(t)
			small.prints(t, "echo alive | tee /file", "alive\n")
		})
	}

	t.Run("the session's execution time is each command's timeout", func(t *testing.T) {
		b := neighbour.sandbox(t, &glassboxv1.CreateSessionRequest{Limits: &glassboxv1.Limits{ExecutionTime: inSeconds(1)}})
		resultIs(t, b.run(t, "sleep 300").Execution.Result, "timed_out", 124, workloadFault)
	})

	t.Run("the CPU cap throttles, and says so", func(t *testing.T) {
		b := neighbour.sandbox(t, &glassboxv1.CreateSessionRequest{Limits: &glassboxv1.Limits{CpuMillis: 300}})
		b.start(t, "echo up; while :; do :; done", nil)
		before := b.get(t).Usage
		time.Sleep(4 * time.Second)
		after := b.get(t).Usage
		share := (after.CpuTime.AsDuration() - before.CpuTime.AsDuration()).Seconds() / (after.WallTime.AsDuration() - before.WallTime.AsDuration()).Seconds()
		// Without a cgroup the guest caps its workload, and the VMM's own work comes on top.
		if share <= 0 || share > 0.4 && slices.Contains(b.get(t).Runtime.Jail, "cgroup") {
			t.Errorf("used %.2f cores under a cap of 0.3", share)
		}
		if hit := b.awaitLimit(t, event.LimitCPU); hit.Throttled.AsDuration() <= 0 {
			t.Errorf("recorded %v", hit)
		}
	})

	t.Run("a quota holds against creates at once, and frees up", func(t *testing.T) {
		c := s.as("single")
		made := make(chan string, 4)
		var callers sync.WaitGroup
		for range cap(made) {
			callers.Go(func() {
				if created, err := c.CreateSession(t.Context(), &glassboxv1.CreateSessionRequest{}); err == nil {
					made <- created.Session.Id
				} else if fails(created, err)(t, "tenant_quota").GetFault() != callerFault {
					t.Errorf("not the caller's fault: %v", err)
				}
			})
		}
		callers.Wait()
		if len(made) != 1 {
			t.Fatalf("%d sessions under a quota of 1", len(made))
		}
		sandbox{c, <-made}.destroy(t)
		c.create(t, nil)
	})

	t.Run("a tenant's rate is limited, and no other's", func(t *testing.T) {
		c := s.as("hasty")
		var err error
		for i := 0; i < 200 && err == nil; i++ {
			_, err = c.ListSessions(t.Context(), &glassboxv1.ListSessionsRequest{})
		}
		delay := fails(0, err)(t, "rate_limited").GetRetryDelay().AsDuration()
		neighbour.get(t)
		time.Sleep(delay)
		succeeds(c.ListSessions(t.Context(), &glassboxv1.ListSessionsRequest{}))(t)
	})

	t.Run("open streams are limited", func(t *testing.T) {
		b := s.as("patient").sandbox(t, nil)
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		for range 2 {
			if watch := succeeds(b.WatchSession(ctx, &glassboxv1.WatchSessionRequest{SessionId: b.id}))(t); !watch.Receive() {
				t.Fatal(watch.Err())
			}
		}
		fails(b.GetSession(t.Context(), &glassboxv1.GetSessionRequest{SessionId: b.id}))(t, "rate_limited")
		hangUp()
		eventually(t, "calls are taken again", func() bool {
			_, err := b.GetSession(t.Context(), &glassboxv1.GetSessionRequest{SessionId: b.id})
			return err == nil
		})
	})

	t.Run("a request has at most 8 MiB", func(t *testing.T) {
		succeeds(neighbour.write(t, "/fits", make([]byte, 8<<20-1024)))(t)
		fails(neighbour.write(t, "/over", make([]byte, 8<<20)))(t, "too_large")
		fails(neighbour.upload(t.Context(), &glassboxv1.UploadRequest{File: &glassboxv1.FileInfo{Path: "/over"}, Data: make([]byte, 8<<20), End: true}))(t, "too_large")
		// The protocol layer refuses these as it decodes them, with a code and no reason.
		for _, option := range []connect.ClientOption{connect.WithGRPC(), connect.WithSendGzip()} {
			if _, err := (sandbox{s.client(neighbour.secret, option), neighbour.id}).write(t, "/over", make([]byte, 8<<20)); connect.CodeOf(err) != connect.CodeResourceExhausted {
				t.Errorf("got %v", err)
			}
		}
		neighbour.prints(t, "test ! -e /over", "")
	})

	t.Run("bad input is refused by the name of its field", func(t *testing.T) {
		b, ctx, execution := neighbour, t.Context(), neighbour.id+"-1"
		const invalid = "invalid_request"
		fails(b.GetSession(ctx, &glassboxv1.GetSessionRequest{SessionId: "../" + b.id}))(t, invalid, "session_id")
		fails(b.CreateSession(ctx, &glassboxv1.CreateSessionRequest{Environment: map[string]string{"A=B": ""}}))(t, invalid, "environment")
		fails(b.CreateSession(ctx, &glassboxv1.CreateSessionRequest{Limits: &glassboxv1.Limits{Lifetime: inSeconds(-1)}}))(t, invalid, "limits.lifetime")
		fails(b.CreateSession(ctx, &glassboxv1.CreateSessionRequest{Policy: &glassboxv1.Policy{MinIsolation: "strong"}}))(t, invalid, "min_isolation")
		fails(b.ExtendSession(ctx, &glassboxv1.ExtendSessionRequest{SessionId: b.id}))(t, invalid, "remaining")
		fails(b.ListSessions(ctx, &glassboxv1.ListSessionsRequest{PageSize: 1001}))(t, invalid, "page_size")
		fails(b.Run(ctx, &glassboxv1.RunRequest{SessionId: b.id}))(t, invalid, "argv")
		fails(b.Run(ctx, &glassboxv1.RunRequest{SessionId: b.id, Argv: []string{"echo", "a\x00b"}}))(t, invalid, "argv[1]")
		fails(b.SignalExecution(ctx, &glassboxv1.SignalExecutionRequest{ExecutionId: execution, Signal: 65}))(t, invalid, "signal")
		fails(b.ResizeTerminal(ctx, &glassboxv1.ResizeTerminalRequest{ExecutionId: execution, Size: &glassboxv1.TerminalSize{Columns: 80}}))(t, invalid, "size.rows")
		fails(b.download(t, "relative"))(t, invalid, "path")
		fails(b.upload(ctx, &glassboxv1.UploadRequest{File: &glassboxv1.FileInfo{Path: "/suid", Permissions: proto.Uint32(0o4755)}, End: true}))(t, invalid, "file.permissions")
		fails(b.upload(ctx, &glassboxv1.UploadRequest{File: &glassboxv1.FileInfo{Path: "/a", RawPath: []byte("relative\xff")}, End: true}))(t, invalid, "raw_path")
		fails(b.SearchEvents(ctx, &glassboxv1.SearchEventsRequest{Filter: &glassboxv1.EventFilter{Sha256: "abc"}}))(t, invalid, "filter.sha256")
		// A misspelt policy that was dropped in silence would leave a session unguarded.
		got := b.fetch(t, http.MethodPost, "/glassbox.v1.SessionService/CreateSession", strings.NewReader(`{"polcy": {}}`), "Content-Type", "application/json")
		if got.status != http.StatusBadRequest || !strings.Contains(got.body, "polcy") {
			t.Errorf("an unknown field gave %v", got)
		}
	})
}

func TestAPIQueuesAtCapacity(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("capacity: {sessions: 2, queue: 3, queue_wait: 120s}")
	greedy, modest := s.as("greedy"), s.as("modest")
	greedy.create(t, nil)
	running := greedy.sandbox(t, nil)
	admitted := make(chan sandbox, 4)
	var callers sync.WaitGroup
	t.Cleanup(callers.Wait)
	waitInLine := func(ctx context.Context, c *apiClient, place float64) {
		callers.Go(func() {
			if created, err := c.CreateSession(ctx, &glassboxv1.CreateSessionRequest{}); err == nil {
				admitted <- sandbox{c, created.Session.Id}
			} else if ctx.Err() == nil {
				t.Errorf("place %v in the queue: %v", place, err)
				admitted <- running
			}
		})
		eventually(t, "the create is queued", func() bool { return s.metric(t, queuedMetric) == place })
	}
	impatient, giveUp := context.WithCancel(t.Context())
	waitInLine(impatient, modest, 1)
	giveUp()
	eventually(t, "a caller that gave up has left the queue", func() bool { return s.metric(t, queuedMetric) == 0 })

	waitInLine(t.Context(), greedy, 1)
	waitInLine(t.Context(), greedy, 2)
	waitInLine(t.Context(), modest, 3)
	if info := fails(greedy.CreateSession(t.Context(), &glassboxv1.CreateSessionRequest{}))(t, "host_at_capacity"); info.GetFault() != platformFault || info.GetRetryDelay().AsDuration() <= 0 {
		t.Errorf("a full queue gave %v", info)
	}
	var order []string
	for range 3 {
		running.destroy(t)
		running = <-admitted
		order = append(order, running.get(t).Tenant)
	}
	if order[0] != "modest" {
		t.Errorf("admitted %q: one tenant's backlog went before the other's only create", order)
	}
}

func TestAPIBoundsTheWaitForMemory(t *testing.T) {
	t.Parallel()
	c := newHost(t).serve("capacity: {memory_bytes: 600Mi, queue_wait: 1s}").as("acme")
	c.create(t, nil)
	got := c.fetch(t, http.MethodPost, "/glassbox.v1.SessionService/CreateSession", strings.NewReader("{}"), "Content-Type", "application/json")
	if got.status != http.StatusTooManyRequests || got.header.Get("Glassbox-Reason") != "host_at_capacity" || got.header.Get("Retry-After") == "" {
		t.Errorf("got %v", got)
	}
	c.create(t, &glassboxv1.CreateSessionRequest{Limits: &glassboxv1.Limits{MemoryBytes: 88 << 20}})
}
