//go:build linux

package test

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestAPIAudit(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("")
	c := s.as("acme")
	older, newer := c.sandbox(t, nil), c.sandbox(t, nil)
	older.prints(t, "uname", "Linux\n")
	older.destroy(t)

	t.Run("events are followed live to the last, and from any number", func(t *testing.T) {
		follow := succeeds(c.FollowEvents(t.Context(), &glassboxv1.FollowEventsRequest{SessionId: newer.id}))(t)
		succeeds(newer.write(t, "/data/given", []byte("given")))(t)
		newer.prints(t, "uname", "Linux\n")
		var followed []*glassboxv1.Event
		for !slices.ContainsFunc(followed, func(e *glassboxv1.Event) bool { return e.Kind == event.CommandEnd }) {
			if !follow.Receive() {
				t.Fatal(follow.Err())
			}
			followed = append(followed, follow.Msg().Events...)
		}
		newer.destroy(t)
		for _, batch := range succeeds(received(follow, nil))(t) {
			followed = append(followed, batch.Events...)
		}
		if !slices.EqualFunc(followed, s.events(newer.id), func(got *glassboxv1.Event, stored recorded) bool {
			return got.Seq == stored.Seq && got.Kind == stored.Kind
		}) {
			t.Errorf("followed %d events, unlike the ledger's", len(followed))
		}
		last := followed[len(followed)-1]
		resumed := succeeds(received(c.FollowEvents(t.Context(), &glassboxv1.FollowEventsRequest{SessionId: newer.id, FromSeq: last.Seq})))(t)
		if len(resumed) != 1 || len(resumed[0].Events) != 1 || resumed[0].Events[0].Kind != event.SessionClose {
			t.Errorf("resumed with %v", resumed)
		}
	})

	t.Run("a search spans sessions", func(t *testing.T) {
		for filter, want := range map[*glassboxv1.EventFilter][]string{
			{Program: "uname"}:                         {newer.id, older.id},
			{Kinds: []string{"upload"}, Path: "/data"}: {newer.id},
			{Kinds: []string{"file.upload"}, Sha256: fmt.Sprintf("%x", sha256.Sum256([]byte("given")))}: {newer.id},
			{Program: "name"}: nil,
		} {
			var found []string
			for request := (&glassboxv1.SearchEventsRequest{Filter: filter, PageSize: 1}); ; {
				page := succeeds(c.SearchEvents(t.Context(), request))(t)
				for _, e := range page.Events {
					found = append(found, e.StreamId)
				}
				if request.PageToken = page.NextPageToken; request.PageToken == "" {
					break
				}
			}
			if !slices.Equal(found, want) {
				t.Errorf("{%v} was found in %q, want %q", filter, found, want)
			}
		}
	})

	t.Run("the checkpoint is signed by the host's key", func(t *testing.T) {
		got := succeeds(c.GetCheckpoint(t.Context(), &glassboxv1.GetCheckpointRequest{}))(t)
		if want := strings.Fields(s.must("pubkey")); !slices.Equal(got.PublicKeys, want) {
			t.Fatalf("the keys are %q, want %q", got.PublicKeys, want)
		}
		succeeds(note.Open([]byte(got.Checkpoint), note.VerifierList(succeeds(note.NewVerifier(got.PublicKeys[0]))(t))))(t)
	})

	t.Run("changes and reads of evidence are recorded with their caller", func(t *testing.T) {
		older.bundle(t)
		calls := c.list(t, "", event.APICall)
		for method, target := range map[string]string{
			"SessionService/CreateSession": older.id, "SessionService/DestroySession": older.id,
			"AuditService/FollowEvents": newer.id, "AuditService/DownloadBundle": older.id, "AuditService/SearchEvents": "",
		} {
			if !slices.ContainsFunc(calls, func(e *glassboxv1.Event) bool {
				call, who := e.Detail.GetApiCall(), e.Detail.Caller
				return call.Method == method && call.Target == target && strings.Contains(c.secret, who.KeyId) && who.KeyId != "" && strings.HasPrefix(who.Address, "127.0.0.1")
			}) {
				t.Errorf("no record of %s %s", method, target)
			}
		}
	})
}

func TestAPIKeys(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("")
	admin := s.as("acme", "--role", "admin")
	call := func(t *testing.T, secret string) (*glassboxv1.ListSessionsResponse, error) {
		return s.client(secret).ListSessions(t.Context(), &glassboxv1.ListSessionsRequest{})
	}

	t.Run("a revoked key fails at once, and its streams end", func(t *testing.T) {
		made := succeeds(admin.CreateKey(t.Context(), &glassboxv1.CreateKeyRequest{Name: "backend"}))(t)
		if made.Key.Tenant != "acme" || !slices.Equal(made.Key.Roles, []glassboxv1.Role{glassboxv1.Role_ROLE_RUN, glassboxv1.Role_ROLE_AUDIT}) {
			t.Errorf("made %v", made.Key)
		}
		watch := succeeds(s.client(made.Secret).WatchSession(t.Context(), &glassboxv1.WatchSessionRequest{SessionId: admin.create(t, nil).Id}))(t)
		if !watch.Receive() {
			t.Fatal(watch.Err())
		}
		succeeds(admin.RevokeKey(t.Context(), &glassboxv1.RevokeKeyRequest{KeyId: made.Key.Id}))(t)
		fails(call(t, made.Secret))(t, "unauthenticated")
		fails(received(watch, nil))(t, "unauthenticated")

		keys := succeeds(admin.ListKeys(t.Context(), &glassboxv1.ListKeysRequest{}))(t).Keys
		if !slices.ContainsFunc(keys, func(key *glassboxv1.Key) bool { return key.Name == "backend" && key.RevokeTime != nil }) {
			t.Errorf("listed %v", keys)
		}
		eventually(t, "the tenant's stream has the revocation and the failed login", func() bool {
			events := admin.list(t, "", event.APICall, event.LoginFailure)
			return slices.ContainsFunc(events, func(e *glassboxv1.Event) bool {
				return e.Detail.GetApiCall().Method == "KeyService/RevokeKey" && e.Detail.GetApiCall().Target == made.Key.Id
			}) && slices.ContainsFunc(events, func(e *glassboxv1.Event) bool {
				return e.Kind == event.LoginFailure && e.Detail.Caller.GetKeyId() == made.Key.Id
			})
		})
	})

	t.Run("the command line revokes a running server's key", func(t *testing.T) {
		made := succeeds(admin.CreateKey(t.Context(), &glassboxv1.CreateKeyRequest{}))(t)
		succeeds(call(t, made.Secret))(t)
		if listed := s.must("apikey", "list", "--tenant", "acme"); !strings.Contains(listed, made.Key.Id) || strings.Contains(listed, made.Secret) {
			t.Errorf("listed\n%s", listed)
		}
		s.must("apikey", "revoke", made.Key.Id)
		fails(call(t, made.Secret))(t, "unauthenticated")
	})

	t.Run("a key expires", func(t *testing.T) {
		made := succeeds(admin.CreateKey(t.Context(), &glassboxv1.CreateKeyRequest{Lifetime: inSeconds(3)}))(t)
		succeeds(call(t, made.Secret))(t)
		time.Sleep(time.Until(made.Key.ExpireTime.AsTime()))
		fails(call(t, made.Secret))(t, "unauthenticated")
	})

	t.Run("a key that is nearly right is wrong", func(t *testing.T) {
		for _, secret := range []string{admin.secret[:len(admin.secret)-1], admin.secret + "A", admin.secret[:len(admin.secret)-8] + "AAAAAAAA"} {
			fails(call(t, secret))(t, "unauthenticated")
		}
	})
}

func TestAPICountsAFloodOfFailedLoginsInFewEvents(t *testing.T) {
	t.Parallel()
	const attempts = 300
	s := newHost(t).serve("")
	rightful, guesser := s.as("acme"), s.client("wrong")
	refusals := map[string]int{}
	for range attempts {
		_, err := guesser.ListSessions(t.Context(), &glassboxv1.ListSessionsRequest{})
		refusals[errorInfo(err).GetReason()]++
	}
	if refusals["rate_limited"] == 0 || refusals["unauthenticated"]+refusals["rate_limited"] != attempts {
		t.Errorf("refused as %v", refusals)
	}
	succeeds(rightful.ListSessions(t.Context(), &glassboxv1.ListSessionsRequest{}))(t)
	s.terminate()
	s.wait()

	records := succeeds(ledger.OpenReadOnly(s.data))(t)
	defer records.Close()
	logins, counted := ofKind(s.events(succeeds(records.TenantStream("_host"))(t).String()), event.LoginFailure), uint64(0)
	for _, e := range logins {
		counted += e.GetApiCall().GetCount()
	}
	if counted != attempts || len(logins) > attempts/2 {
		t.Errorf("%d events stand for %d of %d failed logins", len(logins), counted, attempts)
	}
}
