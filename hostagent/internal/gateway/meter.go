//go:build linux

package gateway

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/glassbox/glassbox/hostagent/internal/link"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/netpolicy"
)

// rules is one version of the policy, with the state that goes with it.
type rules struct {
	*netpolicy.Policy
	limits netpolicy.Limits
	// up and down are nil without a limit on bandwidth.
	up, down *rate.Limiter
	slowed   sync.Once
}

func newRules(policy *netpolicy.Policy) *rules {
	r := &rules{Policy: policy, limits: policy.Limits()}
	if perSecond := r.limits.BytesPerSecond.Value; perSecond != 0 {
		burst := int(min(max(perSecond/10, 1), 1<<20))
		r.up, r.down = rate.NewLimiter(rate.Limit(perSecond), burst), rate.NewLimiter(rate.Limit(perSecond), burst)
	}
	return r
}

// overdrawn is a refusal for the session's total of bytes.
type overdrawn struct{ netpolicy.Verdict }

func (o overdrawn) Unwrap() error { return o.Verdict }

// afford says whether the session may move more bytes.
func (g *Gateway) afford(sending, receiving int) error {
	limits := g.rules.Load().limits
	sent, received := g.sent.Load()+uint64(sending), g.received.Load()+uint64(receiving)
	if limit := limits.Bytes; limit.Value != 0 && sent+received > limit.Value {
		return overdrawn{netpolicy.Refusal(limit.Rule, "the session has used its %d bytes", limit.Value)}
	}
	if limit := limits.SentBytes; limit.Value != 0 && sending > 0 && sent > limit.Value {
		return overdrawn{netpolicy.Refusal(limit.Rule, "the session has sent its %d bytes", limit.Value)}
	}
	return nil
}

// charge counts bytes that are about to pass, unless they are too many.
func (g *Gateway) charge(sending, receiving int) error {
	g.charging.Lock()
	defer g.charging.Unlock()
	err := g.afford(sending, receiving)
	if err == nil {
		g.sent.Add(uint64(sending))
		g.received.Add(uint64(receiving))
	}
	return err
}

// metered is the guest's end of a connection, under the session's limits.
type metered struct {
	*link.Conn
	ctx            context.Context //nolint:containedctx // the connection's own lifetime
	owner          *connection
	sent, received atomic.Uint64
}

func (m *metered) Read(into []byte) (int, error) {
	rules := m.owner.gateway.rules.Load()
	if rules.up != nil {
		into = into[:min(len(into), rules.up.Burst())]
	}
	n, err := m.Conn.Read(into)
	if refused := m.admit(rules, rules.up, n, 0); refused != nil {
		return 0, refused
	}
	m.sent.Add(uint64(n))
	return n, err
}

func (m *metered) Write(data []byte) (written int, _ error) {
	rules, most := m.owner.gateway.rules.Load(), len(data)+1
	if rules.down != nil {
		most = rules.down.Burst()
	}
	for chunk := range slices.Chunk(data, most) {
		if err := m.admit(rules, rules.down, 0, len(chunk)); err != nil {
			return written, err
		}
		n, err := m.Conn.Write(chunk)
		m.received.Add(uint64(n))
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (m *metered) admit(rules *rules, bandwidth *rate.Limiter, sending, receiving int) error {
	if sending+receiving == 0 {
		return nil
	}
	if err := m.owner.gateway.charge(sending, receiving); err != nil {
		m.owner.cut(err)
		return err
	}
	if bandwidth == nil || bandwidth.AllowN(time.Now(), sending+receiving) {
		return nil
	}
	// A ledger that fails ends the session.
	rules.slowed.Do(func() { _ = m.owner.gateway.journal.note(m.owner.process, limitHit(event.LimitBandwidth)) })
	return bandwidth.WaitN(m.ctx, sending+receiving)
}
