//go:build linux

package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/glassbox/glassbox/hostagent/internal/link"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/guestwire"
	"github.com/glassbox/glassbox/internal/netpolicy"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const httpPort, httpsPort = 80, 443

var errSessionEnded = errors.New("the session ended")

// connection is one TCP connection of the guest's, from its first packet on.
type connection struct {
	gateway *Gateway
	id      uint64
	process *glassboxv1.Process
	target  netpolicy.Target
	// stop ends it with a cause, which is recorded.
	stop context.CancelCauseFunc

	// finding makes lookups take turns, without holding up review.
	finding sync.Mutex

	mu     sync.Mutex
	record *glassboxv1.Connection
	route  *route
	// opaque is set once its bytes pass unread.
	opaque bool
	// told is set once its refusal is among the denials.
	told bool
}

func describe(protocol string, t netpolicy.Target) *glassboxv1.Connection {
	record := &glassboxv1.Connection{Protocol: protocol, Name: t.Name, Port: uint32(t.Port), Count: 1}
	if t.Name == "" {
		record.Address = t.Addr.String()
	}
	return record
}

func connectionEvent(kind, outcome string, record *glassboxv1.Connection) event.Observation {
	return event.Observation{Kind: kind, Outcome: outcome, Detail: &glassboxv1.Detail{Body: &glassboxv1.Detail_Connection{Connection: record}}}
}

// refuse records what is turned away before anything was done for it.
func (g *Gateway) refuse(owner *glassboxv1.Process, record *glassboxv1.Connection, t netpolicy.Target, verdict netpolicy.Verdict) {
	record.Rule, record.Message = verdict.Rule, text(verdict.Message)
	g.denials.add(owner, t.String(), verdict)
	_ = g.journal.note(owner, connectionEvent(event.NetConnection, event.Denied, record)) // it is refused either way
}

func (g *Gateway) connect(ctx context.Context, attempt *link.Attempt) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	c := &connection{gateway: g, process: g.config.Owner(ctx, attempt.FromPort, attempt.To), target: g.names.target(attempt.To), stop: stop}
	c.record = describe("tcp", c.target)
	verdict := g.enter(c)
	if !verdict.Allowed {
		g.refuse(c.process, c.record, c.target, verdict)
		return
	}
	defer g.leave(c)
	if c.isLocal() {
		c.serveLocally(ctx, attempt)
		return
	}
	began := time.Now()
	c.update(func(record *glassboxv1.Connection) { record.Id, record.Rule = c.id, verdict.Rule })
	if g.commit(c.process, connectionEvent(event.NetOpen, event.Attempt, c.snapshot())) != nil {
		return
	}
	err := c.serve(ctx, attempt)
	if cause := context.Cause(ctx); cause != nil {
		err = cause
	}
	c.conclude(err, time.Since(began))
}

// isLocal reports whether the gateway itself is the server.
func (c *connection) isLocal() bool {
	return c.target.Port == dnsPort || c.target.Addr == guestwire.GatewayAddress && c.target.Port == httpPort
}

func (c *connection) serveLocally(ctx context.Context, attempt *link.Attempt) {
	conn, err := attempt.Accept()
	if err != nil {
		return
	}
	defer conn.Close()
	if c.target.Port == dnsPort {
		c.gateway.answerStream(conn, c.process)
	} else {
		serveHTTP(ctx, conn, &c.gateway.denials)
	}
}

// enter admits a connection. Under the lock, no change of policy can miss it.
func (g *Gateway) enter(c *connection) netpolicy.Verdict {
	g.mu.Lock()
	defer g.mu.Unlock()
	verdict := netpolicy.Verdict{Allowed: true}
	if !c.isLocal() {
		verdict = g.Policy().Connect(c.target)
		if verdict.Allowed && c.target.Name == "" {
			if byAddress := g.Policy().Address(c.target, c.target.Addr, nil); !byAddress.Allowed {
				return byAddress
			}
		}
		if spent, over := errors.AsType[netpolicy.Verdict](g.afford(1, 0)); verdict.Allowed && over {
			return spent
		}
	}
	if verdict.Allowed && len(g.open) >= maxConnections {
		_ = g.journal.note(c.process, limitHit(event.LimitConnections)) // it is refused either way
		return netpolicy.Refusal("network", "a session has at most %d connections open", maxConnections)
	}
	if verdict.Allowed {
		if g.open[c] = true; !c.isLocal() {
			g.lastID++
			c.id = g.lastID
		}
	}
	return verdict
}

func (g *Gateway) leave(c *connection) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.open, c)
}

func (c *connection) update(change func(*glassboxv1.Connection)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(c.record)
}

func (c *connection) snapshot() *glassboxv1.Connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	return proto.CloneOf(c.record)
}

// cut ends the connection. A refusal is told first, since the workload may exit at once.
func (c *connection) cut(err error) {
	c.mu.Lock()
	refusal, refused := errors.AsType[netpolicy.Verdict](err)
	first := refused && !c.told
	c.told = c.told || refused
	c.mu.Unlock()
	if first {
		c.gateway.denials.add(c.process, c.target.String(), refusal)
		if errors.As(err, &overdrawn{}) {
			_ = c.gateway.journal.note(c.process, limitHit(event.LimitNetworkBytes)) // it is cut either way
		}
	}
	c.stop(err)
}

// review says why the connection may not go on.
func (c *connection) review() error {
	if c.isLocal() {
		return nil
	}
	policy := c.gateway.Policy()
	if verdict := policy.Connect(c.target); !verdict.Allowed {
		return verdict
	}
	c.mu.Lock()
	route, opaque, serverName := c.route, c.opaque, c.record.GetServerName()
	c.mu.Unlock()
	if opaque && c.gateway.inspects(c.target) {
		return netpolicy.Refusal("network", "%v is now inspected; connect again", c.target)
	}
	if serverName != "" {
		if err := c.checkServerName(serverName); err != nil {
			return err
		}
	}
	for i := 0; route != nil && i < len(route.addresses); i++ {
		if verdict := policy.Address(c.target, route.addresses[i], route.own); !verdict.Allowed {
			return verdict
		}
	}
	return nil
}

// findRoute looks the target up once.
func (c *connection) findRoute(ctx context.Context) (*route, error) {
	c.finding.Lock()
	defer c.finding.Unlock()
	c.mu.Lock()
	found := c.route
	c.mu.Unlock()
	if found != nil {
		return found, nil
	}
	found, refused, err := c.gateway.config.World.findRoute(ctx, c.gateway.Policy(), c.target)
	c.mu.Lock()
	if c.route = found; refused.IsValid() {
		c.record.Address = refused.String()
	}
	c.mu.Unlock()
	if err == nil {
		// The policy may have changed during the lookup.
		err = c.review()
	}
	return found, err
}

func (c *connection) dial(ctx context.Context, r *route, scheme string) (net.Conn, error) {
	conn, err := c.gateway.config.World.dial(ctx, r, scheme)
	c.update(func(record *glassboxv1.Connection) {
		if proxy := r.proxies[scheme]; proxy != nil {
			record.Proxy = proxy.Host
		} else if err == nil {
			remote, _ := netip.ParseAddrPort(conn.RemoteAddr().String())
			record.Address = remote.Addr().Unmap().String()
		}
	})
	return conn, err
}

// serve returns when the connection has ended.
func (c *connection) serve(ctx context.Context, attempt *link.Attempt) (err error) {
	// What can fail does so before the handshake, and the guest sees it refused.
	var upstream net.Conn
	policy := c.gateway.Policy()
	if _, offline := policy.Offline(); !offline || !policy.IsRegistry(c.target) {
		var route *route
		if route, err = c.findRoute(ctx); err == nil && !c.gateway.inspects(c.target) && c.target.Port != httpPort {
			upstream, err = c.dial(ctx, route, "https")
		}
	}
	if err != nil {
		return err
	}
	if upstream != nil {
		defer upstream.Close()
	}
	conn, err := attempt.Accept()
	if err != nil {
		return err
	}
	guest := &metered{Conn: conn, ctx: ctx, owner: c}
	defer guest.Close()
	defer func() {
		c.update(func(record *glassboxv1.Connection) {
			record.SentBytes, record.ReceivedBytes = guest.sent.Load(), guest.received.Load()
		})
	}()
	defer context.AfterFunc(ctx, func() {
		if conn.Reset(); upstream != nil {
			upstream.Close()
		}
	})()
	if err = c.carry(ctx, guest, upstream); err != nil {
		c.cut(err)
		conn.Reset()
	}
	return err
}

func (c *connection) conclude(err error, took time.Duration) {
	record, outcome := c.snapshot(), event.Success
	record.Duration = durationpb.New(took)
	if refusal, refused := errors.AsType[netpolicy.Verdict](err); refused {
		c.cut(err)
		outcome, record.Rule, record.Message = event.Denied, refusal.Rule, text(refusal.Message)
	} else if err != nil {
		// One that carried something did its work, however it ended.
		if record.Message = text(err.Error()); record.GetReceivedBytes() == 0 {
			outcome = event.Failure
		}
	}
	_ = c.gateway.journal.note(c.process, connectionEvent(event.NetConnection, outcome, record)) // a ledger that fails ends the session
}
