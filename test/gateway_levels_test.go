//go:build linux

package test

import (
	"fmt"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/testworld"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestEachLevelOfPolicyCanOnlyNarrow(t *testing.T) {
	t.Parallel()
	h, w := newWorld(t)
	api, second, other := w.Allow(testworld.APIHost), w.Allow(testworld.SecondHost), w.Allow(testworld.OtherHost)
	tenant := &glassboxv1.Policy{Network: allowing(api, second)}
	s := h.serveWorld(w, &glassboxv1.Policy{Network: allowing(api, second, other)}, "tenants:\n  acme:\n    policy:\n"+inYAML(t, tenant, "      "))
	acme := s.as("acme")
	b := acme.sandbox(t, nil)

	reaches := func(t *testing.T, b sandbox, want string) deed {
		t.Helper()
		script := "curl -s -w '%{http_code} '"
		for _, rule := range []*glassboxv1.NetworkRule{api, second, other} {
			script += " -o /dev/null " + w.PlainURL(rule.Host)
		}
		return b.tries(t, script).says(want)
	}
	update := func(t *testing.T, network *glassboxv1.NetworkPolicy) (*glassboxv1.UpdatePolicyResponse, error) {
		return b.UpdatePolicy(t.Context(), &glassboxv1.UpdatePolicyRequest{SessionId: b.id, Policy: &glassboxv1.Policy{Network: network}})
	}

	t.Run("a session with no policy gets its tenant's", func(t *testing.T) {
		reaches(t, b, "200 200 000 ").denied(testworld.OtherHost, "network.allow")
		if settings := b.get(t).Policy.GetGateway(); settings != nil {
			t.Errorf("the caller is shown {%v}", settings)
		}
	})

	t.Run("asking for more is refused", func(t *testing.T) {
		for _, policy := range []*glassboxv1.Policy{
			{Network: allowing(other)},
			{Network: &glassboxv1.NetworkPolicy{Internet: true}},
			{Packages: &glassboxv1.PackagePolicy{Registries: w.Registries()[:1]}},
			{Gateway: w.Gateway()},
		} {
			fails(acme.CreateSession(t.Context(), &glassboxv1.CreateSessionRequest{Policy: policy}))(t, "policy_denied")
		}
		fails(update(t, allowing(other)))(t, "policy_denied", testworld.OtherHost)
	})

	t.Run("an update is sealed, and cuts only what it refuses", func(t *testing.T) {
		kept := b.start(t, "curl -sSN "+w.PlainURL(testworld.APIHost)+"/events", nil)
		cut := b.start(t, "curl -sSN --max-time 60 "+w.URL(testworld.SecondHost)+"/events", nil)
		updated := succeeds(update(t, &glassboxv1.NetworkPolicy{Inherit: true, Deny: []*glassboxv1.NetworkRule{{Host: testworld.SecondHost}}}))(t)
		if changes := b.list(t, b.id, event.PolicyChange); updated.Session.PolicyVersion != 2 || len(changes) != 1 || changes[0].Detail.GetPolicyChange().Version != 2 {
			t.Errorf("version %d, and the events %v", updated.Session.PolicyVersion, changes)
		}
		s.verifyBundle(b.bundle(t), updated.Receipt).is(t, 3)
		const curlTimedOut = 28
		if code := b.result(t, cut).GetExitCode(); code == 0 || code == curlTimedOut {
			t.Errorf("the refused stream ended with %d", code)
		}
		reaches(t, b, "200 000 000 ").denied(testworld.SecondHost, "network.deny[0]").denied(testworld.OtherHost, "network.allow")
		if got := succeeds(b.GetExecution(t.Context(), &glassboxv1.GetExecutionRequest{ExecutionId: kept}))(t).Execution.Result; got != nil {
			t.Errorf("the allowed stream ended: %v", got)
		}
	})

	t.Run("an empty section allows nothing, and a later version may widen again", func(t *testing.T) {
		c := b.cli(t)
		c.must("session", "policy", b.id, c.write("shut.yaml", "network: {}\n"))
		reaches(t, b, "000 000 000 ")
		succeeds(update(t, allowing(second)))(t)
		reaches(t, b, "000 200 000 ")
	})

	t.Run("no more than the limit is sent", func(t *testing.T) {
		const limit = 100_000
		succeeds(update(t, &glassboxv1.NetworkPolicy{Inherit: true, MaxSentBytes: limit}))(t)
		d := b.cannot(t, fmt.Sprintf("head -c %d /dev/zero | curl -fsS --data-binary @- %s/upload", 10*limit, w.URL(testworld.SecondHost)))
		d.denied("", "network.max_sent_bytes")
		b.holds(t, event.Limit, "", &glassboxv1.LimitHit{Limit: event.LimitNetworkBytes})
	})

	s.endsVerified(t, b)
}
