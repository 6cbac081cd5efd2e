package netpolicy

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"github.com/glassbox/glassbox/internal/mask"
	"github.com/glassbox/glassbox/internal/settings"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Surroundings are a policy's gateway section, checked.
type Surroundings struct {
	// Proxy is nil, and DNS invalid, where the host's own apply.
	Proxy *url.URL
	DNS   netip.AddrPort
	Hosts map[string]netip.Addr
}

// ReadSurroundings checks the gateway section, but for the files that it names.
func ReadSurroundings(given *glassboxv1.GatewaySettings) (s Surroundings, err error) {
	if text := strings.TrimSpace(given.GetProxy()); text != "" {
		// The parser's own error would repeat the password.
		if s.Proxy, err = url.Parse(text); err != nil || s.Proxy.Scheme != "http" && s.Proxy.Scheme != "https" || s.Proxy.Hostname() == "" {
			return s, settings.At(errors.New("write a URL such as http://proxy.example:3128"), "gateway", "proxy")
		}
	}
	if text := strings.TrimSpace(given.GetDns()); text != "" {
		if addr, err := netip.ParseAddr(text); err == nil {
			s.DNS = netip.AddrPortFrom(addr, 53)
		} else if s.DNS, err = netip.ParseAddrPort(text); err != nil {
			return s, settings.At(fmt.Errorf("%q is not an address, or ADDRESS:PORT", text), "gateway", "dns")
		}
	}
	s.Hosts = map[string]netip.Addr{}
	for key, text := range given.GetHosts() {
		name, err := ParseName(key)
		if err != nil {
			return s, settings.At(err, "gateway", "hosts", key)
		}
		if s.Hosts[name], err = netip.ParseAddr(strings.TrimSpace(text)); err != nil {
			return s, settings.At(fmt.Errorf("%q is not an address", text), "gateway", "hosts", key)
		}
	}
	return s, nil
}

// Check says what is wrong with the parts of a policy that the gateway applies.
func Check(policy *glassboxv1.Policy) error {
	if _, err := Compile(policy); err != nil {
		return err
	}
	if _, err := mask.Patterns(policy.GetMask()); err != nil {
		return err
	}
	_, err := ReadSurroundings(policy.GetGateway())
	return err
}
