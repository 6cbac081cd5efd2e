package link

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"strconv"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
)

// packet is an IP packet whose header has been checked.
type packet struct {
	from, to     tcpip.Address
	protocol     tcpip.TransportProtocolNumber
	raw, payload []byte
}

// fragment is IPv6's number for a piece of a packet. None is put together: TCP
// never needs that, and a hostile guest could make it costly.
const fragment = 44

func parse(kind tcpip.NetworkProtocolNumber, raw []byte) (packet, bool) {
	if four := header.IPv4(raw); kind == header.IPv4ProtocolNumber && four.IsValid(len(raw)) {
		p := packet{four.SourceAddress(), four.DestinationAddress(), four.TransportProtocol(), raw, four.Payload()}
		if four.More() || four.FragmentOffset() != 0 {
			p.protocol = fragment
		}
		return p, true
	}
	if six := header.IPv6(raw); kind == header.IPv6ProtocolNumber && six.IsValid(len(raw)) {
		return packet{six.SourceAddress(), six.DestinationAddress(), tcpip.TransportProtocolNumber(six.NextHeader()), raw, six.Payload()}, true
	}
	return packet{}, false
}

func address(a tcpip.Address) netip.Addr {
	addr, _ := netip.AddrFromSlice(a.AsSlice())
	return addr.Unmap()
}

// Datagram is a packet that is not TCP. Its methods can be called at any time.
type Datagram struct {
	// Protocol is "udp", "icmp" or a number. Only UDP has ports.
	Protocol string
	FromPort uint16
	To       netip.AddrPort
	Payload  []byte

	link   *link
	packet packet
}

// datagram returns nil for the chatter of the guest's kernel.
func (p packet) datagram(l *link) *Datagram {
	// Enough for any DNS query, and for ICMP to quote.
	const kept = 1232
	p.raw, p.payload = bytes.Clone(p.raw[:min(len(p.raw), kept/2)]), bytes.Clone(p.payload[:min(len(p.payload), kept)])
	d := &Datagram{Protocol: strconv.Itoa(int(p.protocol)), To: netip.AddrPortFrom(address(p.to), 0), link: l, packet: p}
	switch p.protocol {
	case header.UDPProtocolNumber:
		if udp := header.UDP(p.payload); len(udp) >= header.UDPMinimumSize {
			d.Protocol, d.FromPort, d.Payload = "udp", udp.SourcePort(), udp.Payload()
			d.To = netip.AddrPortFrom(d.To.Addr(), udp.DestinationPort())
		}
	case header.ICMPv4ProtocolNumber:
		if d.Protocol = "icmp"; bytes.HasPrefix(p.payload, []byte{byte(header.ICMPv4DstUnreachable)}) {
			return nil
		}
	case header.ICMPv6ProtocolNumber:
		if d.Protocol = "icmp"; bytes.HasPrefix(p.payload, []byte{byte(header.ICMPv6DstUnreachable)}) {
			return nil
		}
	case tcpip.TransportProtocolNumber(header.IPv6HopByHopOptionsExtHdrIdentifier):
		if d.To.Addr().IsLinkLocalMulticast() {
			return nil
		}
	}
	return d
}

// Reply answers a UDP datagram.
func (d *Datagram) Reply(payload []byte) {
	udp := make(header.UDP, header.UDPMinimumSize, header.UDPMinimumSize+len(payload))
	udp.Encode(&header.UDPFields{SrcPort: d.To.Port(), DstPort: d.FromPort, Length: uint16(cap(udp))})
	const checksumAt = 6
	d.answer(header.UDPProtocolNumber, append(udp, payload...), checksumAt)
}

// Refuse tells the sender at once that it will get no answer.
func (d *Datagram) Refuse() {
	protocol, message := header.ICMPv4ProtocolNumber, []byte{byte(header.ICMPv4DstUnreachable), byte(header.ICMPv4PortUnreachable), 7: 0}
	if d.packet.to.Len() == header.IPv6AddressSize {
		protocol, message = header.ICMPv6ProtocolNumber, []byte{byte(header.ICMPv6DstUnreachable), byte(header.ICMPv6Prohibited), 7: 0}
	}
	const checksumAt = 2
	d.answer(protocol, append(message, d.packet.raw...), checksumAt)
}

func (d *Datagram) answer(protocol tcpip.TransportProtocolNumber, message []byte, checksumAt int) {
	const hops = 64
	from, to, size := d.packet.to, d.packet.from, uint16(len(message))
	var sum uint16
	if protocol != header.ICMPv4ProtocolNumber {
		sum = header.PseudoHeaderChecksum(protocol, from, to, size)
	}
	// To UDP, a checksum of zero would mean none.
	if sum = checksum.Checksum(message, sum); sum != 0xffff {
		sum = ^sum
	}
	binary.BigEndian.PutUint16(message[checksumAt:], sum)

	if from.Len() == header.IPv6AddressSize {
		six := make(header.IPv6, header.IPv6MinimumSize)
		six.Encode(&header.IPv6Fields{PayloadLength: size, TransportProtocol: protocol, HopLimit: hops, SrcAddr: from, DstAddr: to})
		d.link.send(six, message)
		return
	}
	four := make(header.IPv4, header.IPv4MinimumSize)
	four.Encode(&header.IPv4Fields{TotalLength: header.IPv4MinimumSize + size, Protocol: uint8(protocol), TTL: hops, SrcAddr: from, DstAddr: to})
	four.SetChecksum(^four.CalculateChecksum())
	d.link.send(four, message)
}
