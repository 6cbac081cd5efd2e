//go:build linux

package gateway

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"net/url"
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
	stop  context.CancelCauseFunc
	began time.Time
	// guest is set once it has been accepted.
	guest *link.Conn

	// finding makes lookups take turns, without holding up review.
	finding sync.Mutex

	mu     sync.Mutex
	record *glassboxv1.Connection
	route  *route
	// requests has the method of each that is under way.
	requests map[*url.URL]string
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
	owner := g.config.Owner(ctx, attempt.FromPort, attempt.To)
	ctx, c, err := g.begin(ctx, owner, "tcp", g.names.target(attempt.To))
	if err != nil {
		return
	}
	defer g.leave(c)
	if c.isLocal() {
		c.serveLocally(ctx, attempt)
	} else {
		err = c.serve(ctx, attempt)
		c.conclude(cmp.Or(context.Cause(ctx), err))
	}
	// It keeps its place for as long as it holds memory.
	if c.guest != nil {
		c.guest.Drain(ctx)
	}
}

// begin admits a connection and puts that on disk, or records its refusal. The
// context is the connection's own. Call leave when it has ended.
func (g *Gateway) begin(ctx context.Context, owner *glassboxv1.Process, protocol string, t netpolicy.Target) (context.Context, *connection, error) {
	c := &connection{gateway: g, process: owner, target: t, record: describe(protocol, t), began: time.Now(), requests: map[*url.URL]string{}}
	ctx, c.stop = context.WithCancelCause(ctx)
	verdict := g.enter(c)
	if !verdict.Allowed {
		c.stop(verdict)
		g.refuse(owner, c.record, t, verdict)
		return ctx, nil, verdict
	}
	if c.isLocal() {
		return ctx, c, nil
	}
	c.update(func(record *glassboxv1.Connection) { record.Id, record.Rule = c.id, verdict.Rule })
	if err := g.commit(ctx, owner, connectionEvent(event.NetOpen, event.Attempt, c.snapshot())); err != nil {
		g.leave(c)
		return ctx, nil, err
	}
	return ctx, c, nil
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
	c.guest = conn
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
			if byAddress := g.Policy().Address(c.target, c.target.Addr, nil); !byAddress.Allowed || byAddress.Rule != "" {
				verdict = byAddress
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
	c.stop(nil)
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
	route, opaque, protocol, serverName, requests := c.route, c.opaque, c.record.GetProtocol(), c.record.GetServerName(), maps.Clone(c.requests)
	c.mu.Unlock()
	if opaque && (policy.Inspects(c.target) || protocol == "tls" && c.gateway.config.Vault.Binds(c.target)) {
		return netpolicy.Refusal("network", "%v is now inspected; connect again", c.target)
	}
	for u, method := range requests {
		if verdict := policy.Request(c.target, method, u); !verdict.Allowed {
			return verdict
		}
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

// onlyRequests reports whether nothing but inspected requests can pass. On
// other ports than the web's, a host that a secret is bound to may also speak SSH.
func (c *connection) onlyRequests() bool {
	return c.gateway.Policy().Inspects(c.target) || c.target.Port == httpPort || c.target.Port == httpsPort && c.gateway.inspects(c.target)
}

// serve returns when the connection has ended.
func (c *connection) serve(ctx context.Context, attempt *link.Attempt) (err error) {
	// What can fail does so before the handshake, and the guest sees it refused.
	var upstream net.Conn
	policy := c.gateway.Policy()
	if _, offline := policy.Offline(); !offline || !policy.IsRegistry(c.target) {
		var route *route
		if route, err = c.findRoute(ctx); err == nil && !c.onlyRequests() {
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
	c.guest = conn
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

func (c *connection) conclude(err error) {
	record, outcome := c.snapshot(), event.Success
	record.Duration = durationpb.New(time.Since(c.began))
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
