package link

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/glassbox/glassbox/internal/guestwire"
)

const (
	// maxAttempts may await an answer at once. The guest's kernel repeats the rest.
	maxAttempts = 1024
	// bufferBytes, each way, is what a guest can make one connection hold.
	bufferBytes = 512 << 10
)

type tcpStack struct {
	stack *stack.Stack
	card  *card

	mu       sync.Mutex
	closed   bool
	handlers sync.WaitGroup
}

// card writes packets at once: a queue would drop them when the guest is slow.
type card struct {
	*channel.Endpoint
	link *link
}

func (c *card) WritePackets(packets stack.PacketBufferList) (int, tcpip.Error) {
	for _, p := range packets.AsSlice() {
		c.link.send(p.AsSlices()...)
	}
	return packets.Len(), nil
}

func newTCPStack(l *link) (*tcpStack, error) {
	const id = 1
	t := &tcpStack{card: &card{channel.New(0, guestwire.MTU, ""), l}, stack: stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol, ipv6.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol},
	})}
	// Nothing between the guest's memory and ours can damage a packet.
	t.card.LinkEPCapabilities = stack.CapabilityRXChecksumOffload
	option := func(value tcpip.SettableTransportProtocolOption) tcpip.Error {
		return t.stack.SetTransportProtocolOption(tcp.ProtocolNumber, value)
	}
	for _, err := range []tcpip.Error{
		option(&tcpip.TCPSendBufferSizeRangeOption{Min: bufferBytes, Default: bufferBytes, Max: bufferBytes}),
		option(&tcpip.TCPReceiveBufferSizeRangeOption{Min: bufferBytes, Default: bufferBytes, Max: bufferBytes}),
		// No old segment lingers on this link, and closed connections must not pile up.
		option(new(tcpip.TCPTimeWaitTimeoutOption(time.Second))),
		// Probing for losses only sends twice what a slow guest has yet to read.
		option(new(tcpip.TCPRecovery(0))),
		option(new(tcpip.TCPMinRTOOption(time.Second))),
		t.stack.CreateNIC(id, t.card), t.stack.SetPromiscuousMode(id, true), t.stack.SetSpoofing(id, true),
	} {
		if err != nil {
			t.stack.Destroy()
			return nil, fmt.Errorf("set up the TCP stack: %v", err)
		}
	}
	t.stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: id}, {Destination: header.IPv6EmptySubnet, NIC: id}})
	t.stack.SetTransportProtocolHandler(tcp.ProtocolNumber, tcp.NewForwarder(t.stack, bufferBytes, maxAttempts, t.handle).HandlePacket)
	return t, nil
}

func (t *tcpStack) inject(kind tcpip.NetworkProtocolNumber, raw []byte) {
	p := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(raw)})
	defer p.DecRef()
	t.card.InjectInbound(kind, p)
}

func (t *tcpStack) handle(request *tcp.ForwarderRequest) {
	id := request.ID()
	attempt := &Attempt{FromPort: id.RemotePort, To: netip.AddrPortFrom(address(id.LocalAddress), id.LocalPort), request: request}
	defer attempt.Refuse()
	t.mu.Lock()
	if t.closed {
		t.mu.Unlock()
		return
	}
	t.handlers.Add(1)
	t.mu.Unlock()
	defer t.handlers.Done()
	t.card.link.handlers.Connection(attempt)
}

func (t *tcpStack) close() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	// A handshake that begins after one abort would wait out all its retries.
	ended := make(chan struct{})
	go func() { t.handlers.Wait(); close(ended) }()
	for {
		for _, endpoint := range t.stack.RegisteredEndpoints() {
			endpoint.Abort()
		}
		select {
		case <-ended:
			t.stack.Destroy()
			return
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Attempt is a guest's wish to connect. It is refused unless it is accepted.
type Attempt struct {
	FromPort uint16
	To       netip.AddrPort

	request *tcp.ForwarderRequest
}

// Refuse gives the guest "connection refused", unless it has had its answer.
func (a *Attempt) Refuse() {
	if a.request != nil {
		a.request.Complete(true)
		a.request = nil
	}
}

// Accept completes the handshake.
func (a *Attempt) Accept() (*Conn, error) {
	var queue waiter.Queue
	endpoint, err := a.request.CreateEndpoint(&queue)
	a.request.Complete(err != nil)
	if a.request = nil; err != nil {
		return nil, errors.New("the workload gave up: " + err.String())
	}
	return &Conn{gonet.NewTCPConn(&queue, endpoint), endpoint}, nil
}

// Conn is a connection with the guest.
type Conn struct {
	*gonet.TCPConn
	endpoint tcpip.Endpoint
}

// Drain returns once the guest has taken all that was written before Close.
// Until then the stack holds it, for as long as the guest likes.
func (c *Conn) Drain(ctx context.Context) {
	for wait := time.Millisecond; ; wait = min(2*wait, time.Second) {
		if state := tcp.EndpointState(c.endpoint.State()); state != tcp.StateFinWait1 && state != tcp.StateClosing && state != tcp.StateLastAck {
			return
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			c.Reset()
			return
		}
	}
}

// Reset ends the connection so that the guest cannot take what it got for the whole.
func (c *Conn) Reset() { c.endpoint.Abort() }
