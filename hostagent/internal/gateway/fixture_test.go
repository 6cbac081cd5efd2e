//go:build linux

package gateway

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
	"google.golang.org/protobuf/proto"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"github.com/glassbox/glassbox/hostagent/internal/packages"
	"github.com/glassbox/glassbox/hostagent/internal/vault"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/guestwire"
	"github.com/glassbox/glassbox/internal/netpolicy"
	"github.com/glassbox/glassbox/internal/settings"
	"github.com/glassbox/glassbox/internal/testworld"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// public is what every name resolves to, unless a test says otherwise. The
// recording dialer leads it to the test's own servers, and nothing else anywhere.
var public = netip.MustParseAddr("192.0.2.1")

// rig is a gateway, with a second TCP/IP stack as its guest.
type rig struct {
	*Gateway
	t     testing.TB
	world *testworld.World
	guest *stack.Stack
	// end returns once the gateway has stopped.
	end func()

	mu       sync.Mutex
	answers  map[string][]netip.Addr
	lookedUp []string
	dialled  []string
	events   []event.Observation
	synced   int
}

var sharedWorld = sync.OnceValues(testworld.Start)

func TestMain(m *testing.M) {
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		os.Unsetenv(name)
	}
	m.Run()
	if world, err := sharedWorld(); err == nil {
		world.Close()
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func compile(t testing.TB, text string) (*glassboxv1.Policy, *netpolicy.Policy) {
	path, policy := filepath.Join(t.TempDir(), "policy.yaml"), &glassboxv1.Policy{}
	if err := errors.Join(os.WriteFile(path, []byte(text), 0o600), settings.Read(path, policy)); err != nil {
		t.Fatal(err)
	}
	return policy, must(netpolicy.Compile(policy))
}

func newGateway(t testing.TB, text string, cache *packages.Cache) *rig {
	r := &rig{t: t, world: must(sharedWorld()), answers: map[string][]netip.Addr{}}
	policy, rules := compile(t, text)
	around := &glassboxv1.GatewaySettings{CaFile: r.world.CAFile}
	proto.Merge(around, policy.GetGateway())
	world := must(NewWorld(around))
	world.Dial, world.Lookup = r.dialOut, r.lookUpOutside
	world.Own = func() ([]netip.Addr, error) { return []netip.Addr{netip.MustParseAddr("192.0.2.99")}, nil }
	if cache == nil {
		cache = packages.NewCache(t.TempDir(), "tenant", 64<<20)
	}
	r.Gateway = must(New(Config{
		Policy: rules, World: world, Vault: vault.New(nil, func(string, string) {}), Packages: packages.NewSession(cache),
		Owner: func(context.Context, uint16, netip.AddrPort) *glassboxv1.Process {
			return &glassboxv1.Process{Id: 7, Command: 1}
		},
		Record: func(seen event.Observation) error {
			if _, err := proto.Marshal(seen.Detail); err != nil {
				t.Errorf("%s cannot be stored: %v", seen.Kind, err)
			}
			r.locked(func() { r.events = append(r.events, seen) })
			return nil
		},
		Sync: func() error { r.locked(func() { r.synced = len(r.events) }); return nil },
	}))
	return r
}

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *rig) expectOnDisk(what string) {
	if !slices.ContainsFunc(r.events[:r.synced], func(seen event.Observation) bool { return seen.Kind == event.NetOpen }) {
		r.t.Errorf("%s before any attempt was on disk", what)
	}
}

func (r *rig) lookUpOutside(_ context.Context, _, name string) (found []netip.Addr, _ error) {
	r.locked(func() {
		r.expectOnDisk("a lookup")
		r.lookedUp, found = append(r.lookedUp, name), r.answers[strings.TrimSuffix(name, ".")]
	})
	if found == nil {
		found = []netip.Addr{public}
	}
	return found, nil
}

func (r *rig) dialOut(ctx context.Context, network, address string) (net.Conn, error) {
	r.locked(func() { r.expectOnDisk("a dial"); r.dialled = append(r.dialled, address) })
	to, _ := netip.ParseAddrPort(address)
	if to.Addr() != public && address != r.world.Proxy.Address {
		return nil, errors.New("the recording dialer sends nothing there")
	}
	port, known := map[uint16]int{80: r.world.PlainPort, 443: r.world.TLSPort}[to.Port()]
	if !known {
		port = int(to.Port())
	}
	return new(net.Dialer).DialContext(ctx, network, (&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}).String())
}

func newRig(t *testing.T, text string) *rig { return newRigWith(t, text, nil) }

func newRigWith(t *testing.T, text string, cache *packages.Cache) *rig {
	r := newGateway(t, text, cache)
	card := channel.New(4096, guestwire.MTU, "")
	r.guest = stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol, ipv6.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})
	r.guest.CreateNIC(1, card)
	for _, addr := range guestwire.GuestAddresses {
		to, protocol := fullAddress(netip.AddrPortFrom(addr, 0))
		r.guest.AddProtocolAddress(1, tcpip.ProtocolAddress{Protocol: protocol, AddressWithPrefix: to.Addr.WithPrefix()}, stack.AddressProperties{})
	}
	r.guest.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: 1}, {Destination: header.IPv6EmptySubnet, NIC: 1}})

	near, far := net.Pipe()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = r.Serve(context.WithoutCancel(ctx), far) })
	running.Go(func() {
		for p := card.ReadContext(ctx); p != nil; p = card.ReadContext(ctx) {
			_, _ = near.Write(frame(p.NetworkProtocolNumber, slices.Concat(p.AsSlices()...)))
		}
	})
	running.Go(func() {
		for size := uint32(0); binary.Read(near, binary.BigEndian, &size) == nil; {
			whole := make(header.Ethernet, size)
			if _, err := io.ReadFull(near, whole); err == nil {
				card.InjectInbound(whole.Type(), stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(whole[header.EthernetMinimumSize:])}))
			}
		}
	})
	r.end = sync.OnceFunc(func() {
		cancel()
		near.Close()
		running.Wait()
		r.guest.Destroy()
	})
	t.Cleanup(r.end)
	return r
}

func frame(kind tcpip.NetworkProtocolNumber, packet []byte) []byte {
	head := append(binary.BigEndian.AppendUint32(nil, uint32(header.EthernetMinimumSize+len(packet))), make([]byte, 12)...)
	return append(binary.BigEndian.AppendUint16(head, uint16(kind)), packet...)
}

func fullAddress(to netip.AddrPort) (tcpip.FullAddress, tcpip.NetworkProtocolNumber) {
	full := tcpip.FullAddress{Addr: tcpip.AddrFromSlice(to.Addr().AsSlice()), Port: to.Port()}
	if to.Addr().Is4() {
		return full, ipv4.ProtocolNumber
	}
	return full, ipv6.ProtocolNumber
}

func (r *rig) udp(address string) net.Conn {
	to, protocol := fullAddress(netip.MustParseAddrPort(address))
	conn := must(gonet.DialUDP(r.guest, nil, &to, protocol))
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return conn
}

func (r *rig) query(name string, kind uint16) *dns.Msg {
	conn := &dns.Conn{Conn: r.udp("192.0.2.53:53")}
	defer conn.Close()
	if err := conn.WriteMsg(new(dns.Msg).SetQuestion(name+".", kind)); err != nil {
		r.t.Fatal(err)
	}
	return must(conn.ReadMsg())
}

// dial is the guest's: it asks the gateway for the name's address.
func (r *rig) dial(ctx context.Context, _, address string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(address)
	if _, err := netip.ParseAddr(host); err != nil {
		reply := r.query(host, dns.TypeA)
		if len(reply.Answer) == 0 {
			return nil, errors.New("no such name")
		}
		host = reply.Answer[0].(*dns.A).A.String()
	}
	to, protocol := fullAddress(netip.MustParseAddrPort(net.JoinHostPort(host, port)))
	conn, err := gonet.DialContextTCP(ctx, r.guest, to, protocol)
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(time.Now().Add(time.Minute))
}

func (r *rig) tls() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(r.Authorities())
	return &tls.Config{RootCAs: roots}
}

func (r *rig) client(http2 bool) *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: r.dial, TLSClientConfig: r.tls(), ForceAttemptHTTP2: http2, DisableKeepAlives: true}}
}

// do returns the status line and body, or the error, as text. Headers come in pairs.
func (r *rig) do(method, url string, headers ...string) string {
	request := must(http.NewRequestWithContext(r.t.Context(), method, url, nil))
	for pair := range slices.Chunk(headers, 2) {
		if request.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			request.Host = pair[1]
		}
	}
	response, err := r.client(false).Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return "cut: " + string(body)
	}
	return response.Status + "\n" + string(body)
}

func (r *rig) get(url string, headers ...string) string { return r.do(http.MethodGet, url, headers...) }

func (r *rig) expect(got string, phrases ...string) {
	r.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(got, phrase) {
			r.t.Errorf("no %q in: %.600s", phrase, got)
		}
	}
}

// recorded ends the session, and returns the details of some of its events.
func (r *rig) recorded(kind, outcome string) (details []*glassboxv1.Detail) {
	r.end()
	for _, seen := range r.events {
		if seen.Kind == kind && seen.Outcome == outcome {
			details = append(details, seen.Detail)
		}
	}
	return details
}

// listen serves raw TCP on loopback, which the guest reaches at the public address.
func listen(t *testing.T, serve func(net.Conn)) (port string) {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { defer conn.Close(); serve(conn) }()
		}
	}()
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	return port
}
