package netpolicy

import (
	"errors"
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// rule is a checked NetworkRule, or one of a registry's hosts.
type rule struct {
	// place is where it stands in the policy, such as "network.allow[2]".
	place   string
	hosts   Hosts
	cidr    netip.Prefix
	ports   []uint16
	methods []string
	paths   []*regexp.Regexp
	inspect bool
	// forRegistry opens connections, and leaves the requests to the registry.
	forRegistry bool
}

func compileRule(given *glassboxv1.NetworkRule, allows bool) (r rule, err error) {
	if given.GetHost() != "" {
		if r.hosts, err = ParseHosts(given.GetHost()); err != nil {
			return r, err
		}
	}
	if given.GetCidr() != "" {
		if r.cidr, err = parseRange(given.GetCidr()); err != nil {
			return r, err
		}
	}
	if r.hosts.Port != 0 {
		r.ports = []uint16{r.hosts.Port}
	}
	for _, port := range given.GetPorts() {
		if port == 0 || port > 65535 {
			return r, fmt.Errorf("%d is not a port", port)
		}
		r.ports = append(r.ports, uint16(port))
	}
	if allows && r.byName() && len(r.ports) == 0 {
		r.ports = []uint16{80, 443}
	}
	if err := r.compileRequests(given, allows); err != nil {
		return r, err
	}
	switch anywhere := !r.byName() && !r.cidr.IsValid(); {
	case anywhere && (allows || len(r.ports) == 0 && !r.aboutRequests()):
		return r, errors.New("a rule needs a host or a cidr")
	case allows && r.hosts.name == "localhost":
		return r, errors.New("in a session, localhost is the session; to reach this host's, give it another name under gateway.hosts")
	case !allows && r.byName() && r.cidr.IsValid():
		return r, errors.New("a deny rule takes a host or a cidr, not both")
	case !allows && r.aboutRequests() && !r.byName() && r.cidr.IsValid():
		return r, errors.New("a deny rule with methods or paths takes a host, not a cidr")
	case !allows && given.GetInspect():
		return r, errors.New("inspect belongs in an allow rule")
	}
	return r, nil
}

// A misspelt method in a deny rule would deny nothing.
var methods = strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS TRACE QUERY PURGE PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK REPORT SEARCH")

// IsMethod reports whether a rule can name a method.
func IsMethod(method string) bool { return slices.Contains(methods, method) }

func (r *rule) compileRequests(given *glassboxv1.NetworkRule, allows bool) error {
	for _, method := range given.GetMethods() {
		method = strings.ToUpper(strings.TrimSpace(method))
		if !IsMethod(method) {
			return fmt.Errorf("%q is not an HTTP method; write a list such as [GET, POST], or leave methods out for all", method)
		}
		r.methods = append(r.methods, method)
	}
	for _, pattern := range given.GetPaths() {
		pattern = strings.TrimSpace(pattern)
		if !strings.HasPrefix(pattern, "/") || strings.ContainsAny(pattern, "?{}") {
			return fmt.Errorf("%q is not a path; begin it with /, write * for any segment, and leave out the query", pattern)
		}
		// Some servers ignore case, so a denial does too.
		flags := "(?is)"
		if allows {
			flags = "(?s)"
		}
		r.paths = append(r.paths, regexp.MustCompile(flags+"^"+glob(strings.TrimSuffix(path.Clean(pattern), "/"), "[^/]*")+"(/|$)"))
	}
	r.inspect = given.GetInspect() || r.aboutRequests()
	return nil
}

// glob turns a pattern into a regular expression, with star in place of each "*".
func glob(pattern, star string) string {
	return strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "\uFFFD")), `\*`, star)
}

func (r *rule) byName() bool        { return r.hosts.name != "" }
func (r *rule) aboutRequests() bool { return len(r.methods) > 0 || len(r.paths) > 0 }

func (r *rule) hasPort(port uint16) bool { return len(r.ports) == 0 || slices.Contains(r.ports, port) }

// picks reports whether the rule is about t's host, whatever the port.
func (r *rule) picks(t Target) bool {
	if r.byName() {
		return r.hosts.hasName(t.Name)
	}
	return !r.cidr.IsValid() || t.Name == "" && r.cidr.Contains(unwrap(t.Addr))
}

// opens reports whether the rule names addr within its shut range.
func (r *rule) opens(addr netip.Addr, shut ShutRange) bool {
	return r.cidr.Contains(unwrap(addr)) && r.cidr.Bits() >= shut.Bits()
}

func (r *rule) picksRequest(method, cleanPath string) bool {
	return (len(r.methods) == 0 || slices.Contains(r.methods, strings.ToUpper(method))) &&
		(len(r.paths) == 0 || slices.ContainsFunc(r.paths, func(form *regexp.Regexp) bool { return form.MatchString(cleanPath) }))
}

// Dot segments, backslashes, control characters, and any of them encoded twice.
var twoReadings = regexp.MustCompile(`(?i)/\.\.[\s.]*(/|;|$)|[\\\x00-\x1f]|%(2e|2f|5c|25)`)
