package testworld

import (
	"net"
	"net/netip"
	"strings"
	"sync"

	"github.com/miekg/dns"
)

// DNS answers over UDP, and knows only the names that it is given.
type DNS struct {
	// Address is HOST:PORT.
	Address string

	queries journal[string]
	mu      sync.Mutex
	names   map[string][]netip.Addr
}

// Set replaces a name's addresses. Answers may not be cached.
func (d *DNS) Set(name string, addresses ...netip.Addr) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.names[name] = addresses
}

// Queries returns each name that was asked for, in lower case and without the last dot.
func (d *DNS) Queries() []string { return d.queries.all() }

func (w *World) startDNS() error {
	socket, err := net.ListenPacket("udp", Loopback+":0")
	if err != nil {
		return err
	}
	w.DNS = &DNS{Address: socket.LocalAddr().String(), names: map[string][]netip.Addr{}}
	w.closers = append(w.closers, socket.Close)
	server := &dns.Server{PacketConn: socket, Handler: dns.HandlerFunc(w.DNS.answer)}
	w.running.Go(func() { _ = server.ActivateAndServe() })
	return nil
}

// answer gets only messages with one question.
func (d *DNS) answer(out dns.ResponseWriter, query *dns.Msg) {
	question := query.Question[0]
	name := strings.TrimSuffix(strings.ToLower(question.Name), ".")
	d.queries.add(name)
	d.mu.Lock()
	addresses, known := d.names[name]
	d.mu.Unlock()

	reply := new(dns.Msg).SetReply(query)
	reply.Authoritative = true
	if !known {
		reply.Rcode = dns.RcodeNameError
	}
	header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET}
	for _, address := range addresses {
		switch {
		case question.Qtype == dns.TypeA && address.Is4():
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: address.AsSlice()})
		case question.Qtype == dns.TypeAAAA && address.Is6():
			reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: address.AsSlice()})
		}
	}
	_ = out.WriteMsg(reply)
}
