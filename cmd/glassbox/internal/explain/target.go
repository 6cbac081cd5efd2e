package explain

import (
	"cmp"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/glassbox/glassbox/cmd/glassbox/internal/policytext"
	"github.com/glassbox/glassbox/internal/netpolicy"
	"github.com/glassbox/glassbox/internal/registry"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// question is a connection, or with a URL a request.
type question struct {
	netpolicy.Target
	method string
	url    *url.URL
	// addr is where it leads, if that is known without a lookup.
	addr netip.Addr
}

// Target explains HOST, HOST:PORT, an address or a URL. Only a URL takes a method.
func (p *Policy) Target(text, method string) (*Answer, error) {
	q, err := p.parse(strings.TrimSpace(text), strings.ToUpper(strings.TrimSpace(method)))
	if err != nil {
		return nil, err
	}
	a := &Answer{subject: q.String()}
	if q.url != nil {
		a.subject = q.method + " " + registry.Origin(q.url) + q.url.EscapedPath()
	}
	p.rule(a, "rule", p.verdict(q), additions{"network.allow": q.addition()})
	if shut, _ := netpolicy.Shut(q.addr, nil); shut.Kind == netpolicy.Metadata {
		a.say("beware", "%v hands out this host's cloud credentials", q.addr)
	}
	if !a.Allowed {
		return a, nil
	}

	inspected := p.rules.Inspects(q.Target)
	switch {
	case q.url != nil && q.url.Scheme == "http":
		inspected = true
		a.say("inspected", "yes, as all plain HTTP is")
	case inspected && q.url == nil:
		a.say("inspected", "yes, and only some requests may pass; to ask about one, give its URL")
	case inspected:
		a.say("inspected", "yes")
	default:
		a.say("inspected", "no, unless it is plain HTTP or a secret is bound to it")
	}
	if !q.addr.IsValid() {
		a.say("address", "not looked up; one in a shut range is refused unless a cidr opens it")
	}
	if inspected && q.url != nil {
		p.judgeDownload(a, q.url)
	}
	return a, nil
}

func (p *Policy) verdict(q question) netpolicy.Verdict {
	verdict := p.rules.Connect(q.Target)
	if q.url != nil {
		verdict = p.rules.Request(q.Target, q.method, q.url)
	}
	if verdict.Allowed && q.addr.IsValid() {
		if last := p.rules.Address(q.Target, q.addr, nil); !last.Allowed {
			return last
		}
	}
	return verdict
}

// judgeDownload applies the package rules, if u is a package.
func (p *Policy) judgeDownload(a *Answer, u *url.URL) {
	item, from := p.rules.Identify(u)
	known := len(from) > 0
	if !known {
		item, known = registry.Guess(u)
	}
	if known && item.Role != registry.Index {
		a.say("download", "%v", item.Package)
		p.judgePackage(a, "its rule", item.Package)
	}
}

// addition is the allow rule for q.
func (q question) addition() string {
	rule := &glassboxv1.NetworkRule{Host: q.Name, Ports: []uint32{uint32(q.Port)}}
	if _, shut := netpolicy.Shut(q.addr, nil); q.addr.IsValid() && (shut || q.Name == "") {
		rule.Cidr = q.addr.String()
	}
	if q.url != nil {
		rule.Methods = []string{q.method}
		withPath := &glassboxv1.NetworkRule{Host: "any", Paths: []string{q.url.Path}}
		// Some paths no rule can name.
		alone, err := netpolicy.Compile(&glassboxv1.Policy{Network: &glassboxv1.NetworkPolicy{Allow: []*glassboxv1.NetworkRule{withPath}}})
		if err == nil && alone.Request(netpolicy.Target{Name: "any", Port: 443}, q.method, q.url).Allowed {
			rule.Paths = withPath.Paths
		}
	}
	return policytext.Rule(rule)
}

func (p *Policy) parse(text, method string) (q question, err error) {
	host, port, err := net.SplitHostPort(text)
	switch {
	case strings.Contains(text, "://"):
		// The parser's error would repeat a password.
		if q.url, err = url.Parse(text); err != nil || q.url.Scheme != "http" && q.url.Scheme != "https" {
			return q, errors.New("write a URL such as https://api.example.com/v1, or HOST:PORT for another protocol")
		}
		if q.method = cmp.Or(method, http.MethodGet); !httpguts.ValidHeaderFieldName(q.method) {
			return q, errors.New("write a method such as GET or POST")
		}
		host, port = q.url.Hostname(), registry.Port(q.url)
	case method != "" || strings.Contains(text, "/"):
		return q, errors.New("for a method or a path, write a whole URL, such as https://api.example.com/v1; for a range, one of its addresses")
	case err != nil:
		host = strings.Trim(text, "[]")
	}
	if q.Target, err = netpolicy.ParseTarget(host, cmp.Or(port, "443")); err != nil {
		return q, err
	}
	q.addr = q.Addr
	for name, address := range p.given.GetGateway().GetHosts() {
		if name, err := netpolicy.ParseName(name); err == nil && name == q.Name {
			q.addr, _ = netip.ParseAddr(address) // one that is no address stays unknown
		}
	}
	if port == "" {
		q.Port = p.likeliestPort(q)
	}
	return q, nil
}

// likeliestPort is the first on which a host is allowed, of those that the policy names.
func (p *Policy) likeliestPort(q question) uint16 {
	ports := []uint16{443, 80}
	for _, rule := range p.given.GetNetwork().GetAllow() {
		if hosts, err := netpolicy.ParseHosts(rule.GetHost()); err == nil && hosts.Port != 0 {
			ports = append(ports, hosts.Port)
		}
		for _, port := range rule.GetPorts() {
			ports = append(ports, uint16(port))
		}
	}
	for _, known := range p.rules.Registries() {
		for _, place := range known.Places() {
			if port, err := strconv.ParseUint(place.Port(), 10, 16); err == nil {
				ports = append(ports, uint16(port))
			}
		}
	}
	return ports[max(0, slices.IndexFunc(ports, func(port uint16) bool {
		q.Port = port
		return p.rules.Connect(q.Target).Allowed
	}))]
}
