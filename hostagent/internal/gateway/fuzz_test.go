//go:build linux

package gateway

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/url"
	"testing"

	"github.com/miekg/dns"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/glassbox/glassbox/internal/netpolicy"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// feed gives serve a connection on which the guest says its piece, and then leaves.
func feed(said []byte, serve func(net.Conn)) {
	near, far := net.Pipe()
	defer near.Close()
	go io.Copy(io.Discard, near) //nolint:errcheck // it ends with the pipe
	serve(&prefixed{far, bytes.NewReader(said)})
}

func (r *rig) expectNothingLeft(t *testing.T) {
	r.locked(func() {
		if r.dialled != nil || r.lookedUp != nil {
			t.Fatalf("looked up %v, dialled %v", r.lookedUp, r.dialled)
		}
		r.events, r.synced = nil, 0
	})
}

func FuzzNoFrameGetsPastAnEmptyPolicy(f *testing.F) {
	query := must(new(dns.Msg).SetQuestion("a.example.", dns.TypeA).Pack())
	for protocol, payload := range map[uint8][]byte{
		1: {8, 0, 0, 0, 0, 1, 0, 1}, 6: {0, 9, 0, 80, 12: 0x50, 13: 2, 19: 0}, 17: append([]byte{0, 9, 0, 53, 0, 0, 0, 0}, query...),
	} {
		size := uint8(len(payload))
		f.Add(append([]byte{0x45, 3: 20 + size, 8: 64, 9: protocol, 12: 198, 18, 0, 2, 192, 0, 2, 1}, payload...))
		f.Add(append([]byte{0x60, 5: size, 6: protocol, 7: 64, 8: 0xfd, 24: 0x20, 39: 1}, payload...))
	}
	r := newGateway(f, "{}", nil)
	f.Fuzz(func(t *testing.T, packet []byte) {
		r.t = t
		said := append(append(frame(header.IPv4ProtocolNumber, packet), frame(header.IPv6ProtocolNumber, packet)...), packet...)
		feed(said, func(conn net.Conn) { _ = r.Serve(t.Context(), conn) })
		r.expectNothingLeft(t)
	})
}

func FuzzOnlyAllowedNamesGetAnswers(f *testing.F) {
	f.Add(must(new(dns.Msg).SetQuestion("A.example.", dns.TypeA).Pack()))
	f.Add(must(new(dns.Msg).SetQuestion(`a\.example.`, dns.TypeA).SetEdns0(4096, true).Pack()))
	r := newGateway(f, "network: {allow: [a.example]}", nil)
	f.Fuzz(func(t *testing.T, query []byte) {
		r.t = t
		var reply dns.Msg
		if reply.Unpack(r.answer(query, nil)) == nil && len(reply.Answer) > 0 {
			if name := dns.CanonicalName(reply.Question[0].Name); name != "a.example." && name != ownName+"." {
				t.Errorf("%s got an answer", name)
			}
		}
		r.expectNothingLeft(t)
	})
}

func FuzzNoGreetingOrRequestPassesRulesThatAllowNone(f *testing.F) {
	f.Add([]byte("POST /open HTTP/1.1\r\nHost: a.example\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\nGET http://b.example/ HTTP/1.1\r\n\r\n"))
	f.Add([]byte("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"))
	f.Add([]byte("\x16\x03\x01\x00\x2d\x01\x00\x00\x29\x03\x03" + string(make([]byte, 33)) + "\x00\x02\x13\x01\x01\x00"))
	r := newGateway(f, "network: {allow: [a.example], deny: [{paths: [/]}]}", nil)
	f.Fuzz(func(t *testing.T, said []byte) {
		r.t = t
		c := &connection{gateway: r.Gateway, target: netpolicy.Target{Name: "a.example", Port: 80}, record: &glassboxv1.Connection{}, stop: func(error) {}, requests: map[*url.URL]string{}}
		feed(said, func(conn net.Conn) { _, _ = sniff(conn, bufio.NewReader(conn), true) })
		feed(said, func(conn net.Conn) { _ = c.readGreeting(t.Context(), conn, conn) })
		feed(said, func(conn net.Conn) { _ = c.inspect(t.Context(), conn, "http", nil) })
		r.expectNothingLeft(t)
	})
}
