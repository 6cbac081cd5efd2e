package netpolicy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// Target is where a connection is going: a Name, or else an Addr.
type Target struct {
	Name string
	Addr netip.Addr
	Port uint16
}

// Host is the name, or the address as text.
func (t Target) Host() string {
	if t.Name != "" {
		return t.Name
	}
	return t.Addr.String()
}

func (t Target) String() string { return net.JoinHostPort(t.Host(), strconv.Itoa(int(t.Port))) }

// ParseTarget reads a name or an address, and a port.
func ParseTarget(host, port string) (t Target, err error) {
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return t, fmt.Errorf("%.20q is not a port", port)
	}
	t.Port = uint16(number)
	if t.Addr, err = netip.ParseAddr(host); err == nil {
		t.Addr = t.Addr.Unmap().WithZone("")
		return t, nil
	}
	t.Name, err = ParseName(host)
	return t, err
}

// The last label begins with a letter, or resolvers would read "0x7f.1" as an address.
var nameForm = regexp.MustCompile(`^([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}$`)

// ParseName gives a host's name its one spelling: ASCII, lower case, no last dot.
func ParseName(text string) (string, error) {
	name, err := idna.ToASCII(strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), "."))
	if err != nil || len(name) > 253 || !nameForm.MatchString(name) {
		return "", fmt.Errorf("%.300q is not a host's name", text)
	}
	return name, nil
}

// Hosts is a name, or "*.NAME" for every name below it, and perhaps a port.
type Hosts struct {
	name string
	// Port is 0 for any.
	Port uint16
}

// ParseHosts reads NAME, *.NAME or either with :PORT.
func ParseHosts(text string) (h Hosts, err error) {
	text = strings.TrimSpace(text)
	if strings.Contains(text, "/") {
		return h, fmt.Errorf("%q is not a host's name; leave out the scheme, and give a path under paths", text)
	}
	if host, port, err := net.SplitHostPort(text); err == nil {
		target, err := ParseTarget("any", port)
		if err != nil {
			return h, err
		}
		text, h.Port = host, target.Port
	}
	name, wild := strings.CutPrefix(text, "*.")
	if _, err := netip.ParseAddr(name); err == nil {
		return h, fmt.Errorf("%s is an address, not a name; a rule takes it as cidr", name)
	}
	if name == "*" {
		return h, errors.New(`"*" alone is not a host; for every public host, write internet: true`)
	}
	if strings.Contains(name, "*") {
		return h, fmt.Errorf(`%q: "*" can only be the whole first label, as in *.example.com`, text)
	}
	if h.name, err = ParseName(name); wild {
		h.name = "*." + h.name
	}
	return h, err
}

// Match reports whether t is one of the hosts.
func (h Hosts) Match(t Target) bool { return h.hasName(t.Name) && (h.Port == 0 || h.Port == t.Port) }

func (h Hosts) hasName(name string) bool {
	return name != "" && name == h.name || h.wildBytes(name) > 0
}

// wildBytes is how much of name the "*" stands for.
func (h Hosts) wildBytes(name string) int {
	if suffix, wild := strings.CutPrefix(h.name, "*"); wild && strings.HasSuffix(name, suffix) {
		return len(name) - len(suffix)
	}
	return 0
}
