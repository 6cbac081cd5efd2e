package eventfilter

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

var domainName = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

func parseDomain(given string) (string, error) {
	// The names below one are matched anyway.
	name := normalHost(strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(given), "*"), "."))
	if _, notAddress := netip.ParseAddr(name); given != "" && notAddress != nil && !domainName.MatchString(name) {
		return "", fmt.Errorf("domain: %q is no name or address; give one such as example.com, in ASCII and with no scheme, port or path", given)
	}
	return name, nil
}

func normalHost(host string) string {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().String()
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

func (f *Filter) matchDomain(host string) bool {
	_, notAddress := netip.ParseAddr(host)
	return host == f.domain || notAddress != nil && strings.HasSuffix(host, "."+f.domain)
}

// hostOf reads no further than the host, so that a workload cannot keep a
// request out of a search with a path that does not parse.
func hostOf(address string) string {
	if address == "" {
		return ""
	}
	_, authority, _ := strings.Cut(address, "://")
	if end := strings.IndexAny(authority, "/?#"); end >= 0 {
		authority = authority[:end]
	}
	return (&url.URL{Host: authority[strings.LastIndexByte(authority, '@')+1:]}).Hostname()
}
