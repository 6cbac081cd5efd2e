package siem

import (
	"cmp"
	"math"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/internal/event"
)

// OCSF's direction_id.
const inbound, outbound, local = 1, 2, 4

func (d *draft) socket() string {
	s := d.e.detail.GetSocket()
	d.ConnectionInfo = connectionInfo{DirectionID: outbound, ProtocolName: text(s.GetProtocol())}
	at := endpoint{Name: escape.Text(s.GetAddress())}
	unix := s.GetProtocol() == "unix"
	if ip := address(at.Name); ip != "" && !unix {
		at = destination("", ip, s.GetPort())
	}
	d.DstEndpoint = at
	if d.e.Kind == event.NetListen {
		d.ConnectionInfo.DirectionID = inbound
	}
	if unix {
		d.ConnectionInfo.DirectionID = local
	}
	return words(d.ConnectionInfo.ProtocolName, at.String())
}

func (d *draft) connection() string {
	c := d.e.detail.GetConnection()
	d.ruled(c, c.GetCount())
	d.flow(outbound, c.GetId(), c.GetSentBytes(), c.GetReceivedBytes())
	d.DstEndpoint, d.Duration = destination(c.GetName(), c.GetAddress(), c.GetPort()), c.GetDuration().AsDuration().Milliseconds()
	switch protocol := text(c.GetProtocol()); protocol {
	case "tls", "http", "https":
		d.ConnectionInfo.ProtocolName, d.AppProtocol = "tcp", protocol
	default:
		d.ConnectionInfo.ProtocolName = protocol
	}
	if c.GetServerName() != "" || c.GetProxy() != "" {
		d.keepDetail()
	}
	d.progress()
	return words(text(c.GetProtocol()), d.DstEndpoint.String())
}

func (d *draft) portForward() string {
	f := d.e.detail.GetPortForward()
	d.flow(inbound, 0, f.GetSentBytes(), f.GetReceivedBytes())
	d.DstEndpoint, d.StatusDetail = endpoint{UID: d.Metadata.CorrelationUID, Port: port(f.GetPort())}, text(f.GetMessage())
	d.progress()
	return "to port " + decimal(uint64(f.GetPort()))
}

// progress says how far a connection got.
func (d *draft) progress() {
	switch d.e.Outcome {
	case event.Attempt:
		d.ActivityID = opened
	case event.Failure:
		d.ActivityID = failed
	case event.Denied:
		d.ActivityID = refused
	}
}

func (d *draft) dns() string {
	q := d.e.detail.GetDns()
	d.ruled(q, q.GetCount())
	d.Query = query{Hostname: text(q.GetName()), Type: text(q.GetType())}
	if q.GetAnswer() != "" {
		d.Answers = []answer{{text(q.GetAnswer())}}
	}
	return words(d.Query.Type, d.Query.Hostname)
}

var methods = map[string]int{"CONNECT": 1, "DELETE": 2, "GET": get, "HEAD": 4, "OPTIONS": 5, "POST": 6, "PUT": 7, "TRACE": 8, "PATCH": 9}

func (d *draft) http() string {
	r := d.e.detail.GetHttp()
	d.ruled(r, r.GetCount())
	d.flow(outbound, r.GetConnection(), r.GetSentBytes(), r.GetReceivedBytes())
	d.request(string(r.GetUrl()))
	// OCSF admits only these methods. The message has any other.
	if activity, known := methods[r.GetMethod()]; known {
		d.ActivityID, d.HTTPRequest.Method = activity, r.GetMethod()
	}
	d.HTTPResponse.Code, d.Unmapped.Partial = r.GetStatus(), r.GetUrlCut()
	return words(text(r.GetMethod()), d.HTTPRequest.URL.URLString)
}

func (d *draft) packageDownload() string {
	p := d.e.detail.GetPackage()
	d.request(p.GetUrl())
	if p.GetContent() != nil {
		name := cmp.Or(p.GetUrl()[strings.LastIndexByte(p.GetUrl(), '/')+1:], p.GetName(), "download")
		d.File = newFile([]byte(name), p.GetContent().GetSha256())
		d.File.Path, d.File.ParentFolder, d.File.Size = "", "", signed(p.GetContent().GetSize())
	}
	return d.packaged()
}

func (d *draft) packageInstall() string {
	subject := d.packaged()
	d.App = product{Name: d.Unmapped.Package.Name, Version: d.Unmapped.Package.Version}
	return subject
}

func (d *draft) packaged() string {
	p := d.e.detail.GetPackage()
	d.ruled(p, 0)
	d.keepDetail()
	d.Unmapped.Package = packageName{text(p.GetManager()), text(p.GetName()), text(p.GetVersion())}
	return words(d.Unmapped.Package.String(), text(p.GetResult()))
}

// ruling is the detail of something that the gateway decided on.
type ruling interface {
	GetRule() string
	GetMessage() string
}

func (d *draft) ruled(r ruling, count uint64) {
	d.Policy.Name, d.StatusDetail, d.Count = text(r.GetRule()), text(r.GetMessage()), signed(count)
}

func (d *draft) flow(direction int, connection, sent, received uint64) {
	d.ConnectionInfo.DirectionID, d.Traffic = direction, traffic{signed(sent), signed(received)}
	if connection != 0 {
		d.ConnectionInfo.UID = d.Metadata.CorrelationUID + "/" + decimal(connection)
	}
}

func (d *draft) request(rawURL string) {
	d.HTTPRequest = &httpRequest{URL: locator{URLString: text(rawURL)}}
	u, err := url.Parse(rawURL)
	if err != nil {
		return
	}
	d.HTTPRequest.URL = locator{text(rawURL), text(u.Scheme), text(u.Hostname()), text(u.EscapedPath()), text(u.RawQuery)}
	number, _ := strconv.ParseUint(u.Port(), 10, 32) // Most URLs name none.
	if u.Port() == "" && u.Scheme == "https" {
		number = 443
	} else if u.Port() == "" && u.Scheme == "http" {
		number = 80
	}
	d.DstEndpoint = destination(u.Hostname(), u.Hostname(), uint32(number))
}

// destination is empty without a name or an address, since a port alone is no endpoint.
func destination(name, ip string, number uint32) endpoint {
	to := endpoint{Hostname: text(name), IP: address(ip)}
	if to != (endpoint{}) {
		to.Port = port(number)
	}
	return to
}

// address is empty unless s is an IP address, which a receiver may insist on.
func address(s string) string {
	ip, err := netip.ParseAddr(s)
	if err != nil {
		return ""
	}
	return ip.WithZone("").Unmap().String()
}

func port(number uint32) uint32 {
	if number > math.MaxUint16 {
		return 0
	}
	return number
}

func (e endpoint) String() string {
	host := cmp.Or(e.Hostname, e.IP, e.Name)
	if e.Port == 0 {
		return host
	}
	return net.JoinHostPort(host, decimal(uint64(e.Port)))
}

// String ends with NAME@VERSION, as `glassbox search` takes it.
func (p packageName) String() string {
	if p.Version == "" {
		return words(p.Manager, p.Name)
	}
	return words(p.Manager, p.Name+"@"+p.Version)
}
