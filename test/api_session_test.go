//go:build linux

package test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestAPISessions(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("")

	t.Run("receipts pin the record, and destroying twice is harmless", func(t *testing.T) {
		c := s.as("receipts")
		created := succeeds(c.CreateSession(t.Context(), &glassboxv1.CreateSessionRequest{}))(t)
		b := sandbox{c, created.Session.Id}
		if got := created.Session; got.State != glassboxv1.State_STATE_RUNNING || got.Tenant != "receipts" ||
			got.Template.GetName() != "base" || got.Runtime.GetDriver() != "qemu" {
			t.Errorf("created %v", got)
		}
		early := b.bundle(t)
		s.verifyBundle(early, created.Receipt).is(t, 3)
		b.prints(t, "head -c 4M /dev/zero >/written; sync", "")

		first, second := b.destroy(t), b.destroy(t)
		if !proto.Equal(first.Session, second.Session) {
			t.Errorf("destroyed as\n%v\nand then as\n%v", first, second)
		}
		closed, use := first.Session, first.Session.Usage
		if closed.State != glassboxv1.State_STATE_CLOSED || closed.Reason != "destroyed" || closed.CloseTime == nil {
			t.Errorf("destroyed as %v", closed)
		}
		if use.GetCpuTime().AsDuration() <= 0 || use.GetWallTime().AsDuration() <= 0 || use.GetPeakMemoryBytes() == 0 || use.GetDiskWrittenBytes() < 4<<20 {
			t.Errorf("used %v", use)
		}
		s.leftNothing(t, b)
		whole := b.bundle(t)
		s.verifyBundle(whole, first.Receipt).is(t, 0)
		s.verifyBundle(whole, second.Receipt).is(t, 0)
		s.verifyBundle(whole, created.Receipt).is(t, 0)
		s.verifyBundle(early, first.Receipt).is(t, 1)
		s.verifyBundle(whole, c.sandbox(t, nil).destroy(t).Receipt).is(t, 1)

		fails(c.Run(t.Context(), &glassboxv1.RunRequest{SessionId: b.id, Argv: []string{"true"}}))(t, "session_closed")
		fails(c.StatFile(t.Context(), &glassboxv1.StatFileRequest{SessionId: b.id, Path: "/"}))(t, "session_closed")
		fails(c.ExtendSession(t.Context(), &glassboxv1.ExtendSessionRequest{SessionId: b.id, Remaining: inSeconds(60)}))(t, "session_closed")
	})

	t.Run("one idempotency key makes one session", func(t *testing.T) {
		c := s.as("retries")
		request := &glassboxv1.CreateSessionRequest{IdempotencyKey: "job 7", Labels: map[string]string{"a": "1", "b": "2", "c": "3"}}
		answers := createAtOnce(t, c, 8, request)
		answers = append(answers, succeeds(c.CreateSession(t.Context(), request))(t))
		b := sandbox{c, answers[0].Session.Id}
		for _, answer := range answers {
			if answer.Session.Id != b.id || answer.Receipt == "" {
				t.Errorf("got %v, want session %s with a receipt", answer, b.id)
			}
		}
		if listed := listedIDs(t, c, &glassboxv1.ListSessionsRequest{}); len(listed) != 1 {
			t.Errorf("made %q", listed)
		}
		fails(c.CreateSession(t.Context(), &glassboxv1.CreateSessionRequest{IdempotencyKey: "job 7"}))(t, "idempotency_conflict")
		if other := s.as("other-retries").create(t, request); other.Id == b.id {
			t.Error("two tenants share an idempotency key")
		}
		var destroyers sync.WaitGroup
		for range 4 {
			destroyers.Go(func() {
				got, err := c.DestroySession(t.Context(), &glassboxv1.DestroySessionRequest{SessionId: b.id})
				if got.GetSession().GetState() != glassboxv1.State_STATE_CLOSED || got.GetReceipt() == "" {
					t.Errorf("destroyed as %v: %v", got, err)
				}
			})
		}
		destroyers.Wait()
		if again := c.create(t, request); again.Id != b.id || again.State != glassboxv1.State_STATE_CLOSED {
			t.Errorf("a late retry gave %v", again)
		}
	})

	t.Run("ten sessions have their own randomness and files", func(t *testing.T) {
		c, seen := s.as("ten"), map[string]bool{}
		for _, created := range createAtOnce(t, c, 10, &glassboxv1.CreateSessionRequest{}) {
			got := sandbox{c, created.Session.Id}.run(t, "mkdir /mine && head -c 16 /dev/urandom")
			if len(got.Stdout) != 16 {
				t.Errorf("got %v", got)
			}
			seen[string(got.Stdout)] = true
		}
		if len(seen) != 10 {
			t.Errorf("%d different values in ten sessions", len(seen))
		}
	})

	t.Run("lists are filtered and paged", func(t *testing.T) {
		c := s.as("lists")
		old := c.create(t, &glassboxv1.CreateSessionRequest{Labels: map[string]string{"user": "ann", "odd'\"%.$[0]": "x"}})
		middle := c.create(t, &glassboxv1.CreateSessionRequest{Labels: map[string]string{"user": "ann", "job": ""}})
		young := c.create(t, &glassboxv1.CreateSessionRequest{Labels: map[string]string{"user": "bob"}})
		sandbox{c, middle.Id}.destroy(t)
		for request, want := range map[*glassboxv1.ListSessionsRequest][]string{
			{}:                                      {young.Id, middle.Id, old.Id},
			{PageSize: 1}:                           {young.Id, middle.Id, old.Id},
			{State: glassboxv1.State_STATE_RUNNING}: {young.Id, old.Id},
			{State: glassboxv1.State_STATE_CLOSED}:  {middle.Id},
			{Labels: map[string]string{"user": "ann"}, PageSize: 1}:                           {middle.Id, old.Id},
			{Labels: map[string]string{"user": "ann"}, State: glassboxv1.State_STATE_RUNNING}: {old.Id},
			{Labels: map[string]string{"odd'\"%.$[0]": "x"}}:                                  {old.Id},
			{Labels: map[string]string{"job": ""}}:                                            {middle.Id},
			{Labels: map[string]string{"user": "bob", "job": ""}}:                             nil,
			{CreatedAfter: old.CreateTime, CreatedBefore: young.CreateTime}:                   {middle.Id},
		} {
			if got := listedIDs(t, c, request); !slices.Equal(got, want) {
				t.Errorf("{%v} listed %q, want %q", request, got, want)
			}
		}
		fails(c.ListSessions(t.Context(), &glassboxv1.ListSessionsRequest{PageToken: "nonsense"}))(t, "invalid_request", "page_token")
	})

	t.Run("a session ends at its deadline, which can be moved", func(t *testing.T) {
		b := s.as("deadlines").sandbox(t, nil)
		before := b.get(t)
		if life := before.Deadline.AsTime().Sub(before.CreateTime.AsTime()); life.Round(time.Minute) != 15*time.Minute {
			t.Errorf("the default lifetime is %v", life)
		}
		watch := succeeds(b.WatchSession(t.Context(), &glassboxv1.WatchSessionRequest{SessionId: b.id}))(t)
		if !watch.Receive() || watch.Msg().Session.State != glassboxv1.State_STATE_RUNNING {
			t.Fatalf("the watch began with %v: %v", watch.Msg(), watch.Err())
		}
		extend := func(seconds int64) (*glassboxv1.ExtendSessionResponse, error) {
			return b.ExtendSession(t.Context(), &glassboxv1.ExtendSessionRequest{SessionId: b.id, Remaining: inSeconds(seconds)})
		}
		fails(extend(25*3600))(t, "tenant_quota", "lifetime")
		later := succeeds(extend(3600))(t).Session.Deadline
		if later.AsTime().Sub(before.Deadline.AsTime()) < 44*time.Minute {
			t.Errorf("the deadline moved from %v to %v", before.Deadline, later)
		}
		if !watch.Receive() || !proto.Equal(watch.Msg().Session.Deadline, later) {
			t.Errorf("the watch went on with %v: %v", watch.Msg(), watch.Err())
		}
		sleeper := b.start(t, "echo up; sleep 300", nil)
		succeeds(extend(1))(t)

		changes := succeeds(received(watch, nil))(t)
		if last := changes[len(changes)-1].Session; last.State != glassboxv1.State_STATE_CLOSED || last.Reason != "expired" {
			t.Errorf("the watch ended with %v", last)
		}
		resultIs(t, b.result(t, sleeper), "expired", 125, callerFault)
		b.awaitLimit(t, event.LimitLifetime)
		if moves := b.list(t, b.id, event.SessionExtend); len(moves) != 2 || moves[0].Detail.GetCaller().GetKeyId() == "" {
			t.Errorf("recorded %v", moves)
		}
		s.leftNothing(t, b)
		s.verifyBundle(b.bundle(t), b.destroy(t).Receipt).is(t, 0)
	})

	t.Run("an extension outlasts the first deadline", func(t *testing.T) {
		b := s.as("extensions").sandbox(t, &glassboxv1.CreateSessionRequest{Limits: &glassboxv1.Limits{Lifetime: inSeconds(5)}})
		first := b.get(t).Deadline.AsTime()
		succeeds(b.ExtendSession(t.Context(), &glassboxv1.ExtendSessionRequest{SessionId: b.id, Remaining: inSeconds(600)}))(t)
		time.Sleep(time.Until(first) + time.Second)
		b.prints(t, "echo alive", "alive\n")
	})

	t.Run("an unknown template is refused", func(t *testing.T) {
		c := s.as("templates")
		_, err := c.CreateSession(t.Context(), &glassboxv1.CreateSessionRequest{Template: "../base"})
		if errorInfo(err).GetFault() != glassboxv1.Fault_FAULT_CALLER || !strings.Contains(err.Error(), "template") {
			t.Errorf("got %v", err)
		}
	})
}

// createAtOnce sends one request n times together. Each has to succeed.
func createAtOnce(t *testing.T, c *apiClient, n int, request *glassboxv1.CreateSessionRequest) []*glassboxv1.CreateSessionResponse {
	t.Helper()
	answers, failures := make([]*glassboxv1.CreateSessionResponse, n), make([]error, n)
	var callers sync.WaitGroup
	for i := range n {
		callers.Go(func() { answers[i], failures[i] = c.CreateSession(t.Context(), request) })
	}
	callers.Wait()
	for i, answer := range answers {
		id := succeeds(answer, failures[i])(t).Session.Id
		t.Cleanup(func() {
			succeeds(c.DestroySession(context.WithoutCancel(t.Context()), &glassboxv1.DestroySessionRequest{SessionId: id}))(t)
		})
	}
	return answers
}

func listedIDs(t *testing.T, c *apiClient, request *glassboxv1.ListSessionsRequest) (ids []string) {
	t.Helper()
	for request = proto.CloneOf(request); ; {
		page := succeeds(c.ListSessions(t.Context(), request))(t)
		if request.PageSize > 0 && len(page.Sessions) > int(request.PageSize) {
			t.Errorf("a page of %d for {%v}", len(page.Sessions), request)
		}
		for _, session := range page.Sessions {
			ids = append(ids, session.Id)
		}
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return ids
		}
	}
}
