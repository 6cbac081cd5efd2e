//go:build linux

package test

import (
	"strings"
	"testing"
	"time"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestAPIKeysStayAccountable(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	s := h.serve("")
	admin := s.as("acme", "--role", "admin", "--lifetime", "1h")
	made := succeeds(admin.CreateKey(t.Context(), &glassboxv1.CreateKeyRequest{}))(t)
	if expiry := made.GetKey().GetExpireTime(); expiry == nil || time.Until(expiry.AsTime()) > time.Hour {
		t.Errorf("a key outlasts the one that made it: %v", made.GetKey())
	}

	id := admin.create(t, nil).GetId()
	cat := succeeds(admin.StartExecution(t.Context(), &glassboxv1.StartExecutionRequest{SessionId: id, Argv: []string{"cat"}, Stdin: true}))(t)
	for _, typist := range []*apiClient{admin, s.client(made.GetSecret()), s.client(made.GetSecret())} {
		succeeds(typist.WriteInput(t.Context(), &glassboxv1.WriteInputRequest{ExecutionId: cat.GetExecution().GetId(), Data: []byte("x")}))(t)
	}
	if calls := ofKind(h.events(id), event.APICall); len(calls) != 1 || calls[0].GetCaller().GetKeyId() != made.GetKey().GetId() {
		t.Errorf("input from a second key is recorded as %v", calls)
	}

	if _, err := s.client("guess").ListKeys(t.Context(), &glassboxv1.ListKeysRequest{}); err == nil {
		t.Error("a guessed key worked")
	}
	if shown := h.must("events", "tenant:_host", "--format", "json"); !strings.Contains(shown, "unknown_key") {
		t.Errorf("the host's stream lacks the failed login:\n%s", shown)
	}
}
