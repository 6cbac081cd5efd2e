//go:build linux

// Package gateway is a session's only way out. It answers DNS itself, dials
// what the policy allows, looks inside where a rule needs that, and records it
// all. Nothing is looked up or dialled before the attempt is on disk.
package gateway

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/glassbox/glassbox/hostagent/internal/link"
	"github.com/glassbox/glassbox/hostagent/internal/packages"
	"github.com/glassbox/glassbox/hostagent/internal/vault"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/netpolicy"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// What one guest can make the host hold at once.
const (
	maxConnections = 512
	maxRequests    = 1024
	maxDatagrams   = 256
)

// Config is what a gateway stands on.
type Config struct {
	Policy   *netpolicy.Policy
	World    *World
	Vault    *vault.Vault
	Packages *packages.Session
	// Record appends an event, and Sync makes all so far durable. If either
	// fails, the session must end.
	Record func(event.Observation) error
	Sync   func() error
	// Owner names the process behind a socket, or returns nil. For a datagram,
	// remote is the zero value.
	Owner func(ctx context.Context, localPort uint16, remote netip.AddrPort) *glassboxv1.Process
}

// Gateway is safe for concurrent use.
type Gateway struct {
	config    Config
	authority *authority
	rules     atomic.Pointer[rules]
	names     names
	journal   journal
	denials   denials
	refusing  *rate.Limiter
	// sent and received count all connections' bytes.
	sent, received atomic.Uint64
	charging       sync.Mutex

	requests, datagrams chan struct{}

	mu     sync.Mutex
	open   map[*connection]bool
	lastID uint64
}

// New makes the session's certificate authority, and serves nothing yet.
func New(config Config) (*Gateway, error) {
	g := &Gateway{
		config: config, open: map[*connection]bool{}, journal: newJournal(config.Record),
		denials: denials{mask: config.Vault.Mask}, refusing: rate.NewLimiter(calmPerSecond, calmBurst),
		requests: make(chan struct{}, maxRequests), datagrams: make(chan struct{}, maxDatagrams),
	}
	g.rules.Store(newRules(config.Policy))
	var err error
	g.authority, err = newAuthority()
	return g, err
}

// Authorities are the certificates that the guest must trust, in PEM.
func (g *Gateway) Authorities() []byte {
	return append(g.authority.pem(), g.config.World.authorities...)
}

// Serve runs until the link ends. All its events are recorded when it returns.
func (g *Gateway) Serve(ctx context.Context, frames net.Conn) error {
	ctx, down := context.WithCancelCause(ctx)
	defer g.journal.flush()
	var answering sync.WaitGroup
	defer answering.Wait()
	return link.Serve(frames, link.Handlers{
		Connection: func(attempt *link.Attempt) { g.connect(ctx, attempt) },
		Datagram: func(datagram *link.Datagram) {
			select {
			case g.datagrams <- struct{}{}:
				answering.Go(func() {
					defer func() { <-g.datagrams }()
					g.datagram(datagram, g.config.Owner(ctx, datagram.FromPort, netip.AddrPort{}))
				})
			default:
				// A flood is still answered and counted, without waiting to learn whose it is.
				g.datagram(datagram, nil)
			}
		},
	}, func() { down(errSessionEnded) })
}

func (g *Gateway) datagram(datagram *link.Datagram, owner *glassboxv1.Process) {
	if datagram.Protocol == "udp" && datagram.To.Port() == dnsPort {
		if answer := g.answer(datagram.Payload, owner); answer != nil {
			datagram.Reply(answer)
		}
		return
	}
	target := g.names.target(datagram.To)
	g.refuse(owner, describe(datagram.Protocol, target), target, netpolicy.Refusal("network", "only TCP leaves a session, not %s", datagram.Protocol))
	datagram.Refuse()
}

// Policy is the one in force.
func (g *Gateway) Policy() *netpolicy.Policy { return g.rules.Load().Policy }

// SetPolicy applies to all that begins from now on, and cuts what it would not have allowed.
func (g *Gateway) SetPolicy(policy *netpolicy.Policy) {
	g.rules.Store(newRules(policy))
	g.Review()
}

// Review cuts the connections that the policy and the secrets no longer permit.
func (g *Gateway) Review() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for c := range g.open {
		if err := c.review(); err != nil {
			c.cut(err)
		}
	}
}

// Follow returns a function that ends the following, and lists what a command was refused.
func (g *Gateway) Follow(command uint32) func() []*glassboxv1.Denial {
	g.denials.follow(command)
	return func() []*glassboxv1.Denial {
		g.journal.flush()
		return g.denials.take(command)
	}
}

// inspects reports whether the gateway must see the requests to t.
func (g *Gateway) inspects(t netpolicy.Target) bool {
	return g.Policy().Inspects(t) || g.config.Vault.Binds(t)
}

// commit records what must be on disk before it is acted on.
func (g *Gateway) commit(ctx context.Context, owner *glassboxv1.Process, seen event.Observation) error {
	// These are never folded, so a flood of them is slowed instead.
	if seen.Outcome == event.Denied {
		_ = g.refusing.Wait(ctx) // it is recorded either way
	}
	if err := g.journal.note(owner, seen); err != nil {
		return err
	}
	return g.config.Sync()
}
