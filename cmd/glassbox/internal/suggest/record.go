package suggest

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/netpolicy"
	"github.com/glassbox/glassbox/internal/registry"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// maxNeeds bounds memory, which the workload would otherwise choose.
const maxNeeds = 100_000

// kind orders needs so that an entry for an earlier one may meet a later one.
type kind int

const (
	// stream is a connection whose content the gateway did not see.
	stream kind = iota
	request
	// contact is a connection whose requests, if any, are needs of their own.
	contact
	lookup
)

// need is one distinct thing that the session did or tried.
type need struct {
	kind   kind
	target netpolicy.Target
	// Of a request. The URL keeps only the query that tells a clone from a push.
	method, url string
	redirected  bool
	// refusedBy is the rule that refused it, if one did.
	refusedBy string
}

// activity is what a record says that a session needs.
type activity struct {
	needs map[need]bool
	// packages has the rule that refused each, unless it was once let through.
	packages map[registry.Package]string
	// addresses are those that each name led to, and whether one was only refused.
	addresses map[string]map[netip.Addr]bool
	// own are addresses that may be the host's own, which a record does not list.
	own []netip.Addr
	// impossible are attempts that no policy allows.
	impossible map[string]bool

	registries []*glassboxv1.Registry
	hosts      map[string]string
	gateway    *glassboxv1.GatewaySettings
	// served is set for a server's session, whose caller cannot set gateway.
	served  bool
	inForce *netpolicy.Policy
	open    map[uint64]netpolicy.Target
	// unread counts events that say too little, or came past maxNeeds.
	unread uint64
}

var kindsRead = []string{
	event.SessionOpen, event.PolicyChange, event.DNSQuery, event.NetOpen, event.NetConnection, event.HTTPRequest, event.PackageDownload,
}

func read(events iter.Seq2[record.Event, error]) (*activity, error) {
	a := &activity{
		needs: map[need]bool{}, packages: map[registry.Package]string{}, addresses: map[string]map[netip.Addr]bool{},
		impossible: map[string]bool{}, hosts: map[string]string{}, open: map[uint64]netpolicy.Target{},
	}
	if err := a.enforce(nil); err != nil {
		return nil, err
	}
	for e, err := range events {
		if err != nil {
			return nil, err
		}
		if !slices.Contains(kindsRead, e.Kind) || e.Source == event.SourceGuestKernel {
			continue
		}
		detail := &glassboxv1.Detail{}
		full := len(a.needs)+len(a.packages)+len(a.impossible)+len(a.open) >= maxNeeds
		if full || e.State != record.Present || proto.Unmarshal(e.Detail, detail) != nil {
			a.unread++
		} else if err := a.add(e.Header, detail); err != nil {
			return nil, fmt.Errorf("the policy in event %d: %w", e.Seq, err)
		}
	}
	for _, target := range a.open {
		a.needs[need{kind: contact, target: target}] = true
	}
	return a, nil
}

func (a *activity) add(header record.Header, detail *glassboxv1.Detail) error {
	refusedBy := func(rule string) string {
		if header.Outcome != event.Denied {
			return ""
		}
		return cmp.Or(rule, "the gateway")
	}
	switch body := detail.GetBody().(type) {
	case *glassboxv1.Detail_SessionOpen:
		a.served = body.SessionOpen.GetCaller().GetKeyId() != ""
		return a.enforce(body.SessionOpen.GetPolicy())
	case *glassboxv1.Detail_PolicyChange:
		if header.Outcome != event.Denied {
			return a.enforce(body.PolicyChange.GetPolicy())
		}
	case *glassboxv1.Detail_Dns:
		a.addQuery(body.Dns, refusedBy(body.Dns.GetRule()))
	case *glassboxv1.Detail_Connection:
		a.addConnection(body.Connection, header.Kind == event.NetOpen, refusedBy(body.Connection.GetRule()))
	case *glassboxv1.Detail_Http:
		a.addRequest(body.Http, refusedBy(body.Http.GetRule()))
	case *glassboxv1.Detail_Package:
		wanted := registry.Package{Manager: body.Package.GetManager(), Name: body.Package.GetName(), Version: body.Package.GetVersion()}
		if !registry.HasVersions(wanted.Manager) {
			wanted.Version = ""
		}
		if earlier, seen := a.packages[wanted]; wanted.Name == "" {
			a.unread++
		} else if !seen || earlier != "" {
			a.packages[wanted] = refusedBy(body.Package.GetRule())
		}
	}
	return nil
}

func (a *activity) enforce(policy *glassboxv1.Policy) (err error) {
	for _, given := range policy.GetPackages().GetRegistries() {
		if !slices.ContainsFunc(a.registries, func(known *glassboxv1.Registry) bool { return proto.Equal(known, given) }) {
			a.registries = append(a.registries, given)
		}
	}
	for _, rule := range policy.GetNetwork().GetAllow() {
		if address, err := netip.ParseAddr(rule.GetCidr()); err == nil && rule.GetHost() != "" && !slices.Contains(a.own, address) {
			a.own = append(a.own, address)
		}
	}
	maps.Copy(a.hosts, policy.GetGateway().GetHosts())
	a.gateway = policy.GetGateway()
	a.inForce, err = netpolicy.Compile(policy)
	return err
}

// gatewayName is answered under any policy.
const gatewayName = "glassbox.internal"

func (a *activity) addQuery(query *glassboxv1.DnsQuery, refusedBy string) {
	name, err := netpolicy.ParseName(query.GetName())
	switch {
	case query.GetName() == "":
		a.unread++
	case query.GetType() != "A" && query.GetType() != "AAAA", name == gatewayName:
		// Programs ask for other types in passing, and no policy gives them an answer.
	case err != nil:
		a.impossible["a lookup of "+query.GetName()] = true
	default:
		a.needs[need{kind: lookup, target: netpolicy.Target{Name: name}, refusedBy: refusedBy}] = true
	}
}

// standIns are the addresses that the gateway gives names within a session.
var standIns = netip.MustParsePrefix("198.18.0.0/15")

func (a *activity) addConnection(c *glassboxv1.Connection, opening bool, refusedBy string) {
	host := cmp.Or(c.GetName(), c.GetAddress())
	target, err := netpolicy.ParseTarget(host, strconv.FormatUint(uint64(c.GetPort()), 10))
	protocol := c.GetProtocol()
	switch {
	case host == "":
		a.unread++
		return
	case target.Name == gatewayName:
		return
	case err != nil, standIns.Contains(target.Addr), !slices.Contains([]string{"tcp", "tls", "http", "https"}, protocol):
		a.impossible[fmt.Sprintf("%s to %s, port %d", protocol, host, c.GetPort())] = true
		return
	case opening:
		// Its end says more, if it has one.
		a.open[c.GetId()] = target
		return
	}
	delete(a.open, c.GetId())

	n := need{kind: contact, target: target, refusedBy: refusedBy}
	carried := protocol == "tls" || protocol == "tcp" && (refusedBy != "" || c.GetSentBytes()+c.GetReceivedBytes() > 0)
	if carried && !a.inForce.Inspects(target) {
		n.kind = stream
	}
	switch greeted, err := netpolicy.ParseName(c.GetServerName()); {
	case err == nil && target.Name != "":
		a.impossible[fmt.Sprintf("TLS for %s on a connection to %v", greeted, target)] = true
		return
	case err == nil:
		a.needs[need{kind: n.kind, target: netpolicy.Target{Name: greeted, Port: target.Port}, refusedBy: refusedBy}] = true
	}
	a.needs[n] = true
	if address, err := netip.ParseAddr(c.GetAddress()); err == nil && target.Name != "" && !standIns.Contains(address) {
		a.addAddress(target.Name, address, refusedBy != "")
	}
}

func (a *activity) addAddress(name string, address netip.Addr, refused bool) {
	if a.addresses[name] == nil {
		a.addresses[name] = map[netip.Addr]bool{}
	}
	onlyRefused, seen := a.addresses[name][address]
	a.addresses[name][address] = refused && (onlyRefused || !seen)
	if _, shut := netpolicy.Shut(address, a.own); refused && !shut {
		a.own = append(a.own, address)
	}
}

func (a *activity) addRequest(r *glassboxv1.HttpRequest, refusedBy string) {
	address, query, hasQuery := bytes.Cut(r.GetUrl(), []byte("?"))
	if r.GetUrlCut() && !hasQuery {
		address = address[:bytes.LastIndexByte(address, '/')+1]
	}
	u, err := url.Parse(string(address))
	var target netpolicy.Target
	if err == nil {
		target, err = netpolicy.ParseTarget(u.Hostname(), registry.Port(u))
	}
	if err != nil {
		a.unread++
		return
	}
	if string(query) == "service=git-upload-pack" {
		u.RawQuery = string(query)
	}
	n := need{request, target, r.GetMethod(), u.String(), r.GetVia() == "redirect", refusedBy}
	if target.Name != gatewayName {
		a.needs[n] = true
	}
	// On a connection by address, both that and the request's host must be allowed.
	if dialled := a.open[r.GetConnection()]; dialled.Addr.IsValid() && r.GetVia() == "" {
		n.target = dialled
		a.needs[n] = true
	}
}

// leadsTo lists a target's addresses as far as they are known, with or without the refused ones.
func (a *activity) leadsTo(target netpolicy.Target, refusedToo bool) (list []netip.Addr) {
	if target.Name == "" {
		return []netip.Addr{target.Addr}
	}
	for address, refused := range a.addresses[target.Name] {
		if refusedToo || !refused {
			list = append(list, address)
		}
	}
	if len(a.addresses[target.Name]) > 0 {
		return list
	}
	for name, text := range a.hosts {
		name, _ = netpolicy.ParseName(name) // one that is no name matches none
		if address, err := netip.ParseAddr(text); err == nil && name == target.Name {
			list = append(list, address)
		}
	}
	return list
}

// sortedNeeds has them by kind, then host and port.
func (a *activity) sortedNeeds() []need {
	return slices.SortedFunc(maps.Keys(a.needs), func(x, y need) int {
		return cmp.Or(cmp.Compare(x.kind, y.kind), cmp.Compare(x.target.Name, y.target.Name), x.target.Addr.Compare(y.target.Addr),
			cmp.Compare(x.target.Port, y.target.Port), cmp.Compare(x.method, y.method), cmp.Compare(x.url, y.url), cmp.Compare(x.refusedBy, y.refusedBy))
	})
}
