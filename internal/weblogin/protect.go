package weblogin

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// A workload chose the text on a page. Should any become markup, it can still run and fetch nothing.
var headers = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; " +
		"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
		"require-trusted-types-for 'script'; trusted-types 'none'",
	"Cache-Control":                "no-store",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "no-referrer",
	"X-Content-Type-Options":       "nosniff",
}

// Site is the names under which a console may be reached, besides localhost and
// IP addresses. Any other name could be a stranger's that resolves to this host.
type Site struct {
	Names []string
	// Certificate, if set, adds the names that it is good for.
	Certificate *x509.Certificate
	// Remedy is told to whoever uses another name.
	Remedy string
}

// Protect stands before the page, and before every call that makes or uses a login.
func (s Site) Protect(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range headers {
			w.Header().Set(name, value)
		}
		if host := (&url.URL{Host: r.Host}).Hostname(); !s.isCalled(host) {
			http.Error(w, fmt.Sprintf("The console does not answer to the name %.253q. %s", host, s.Remedy), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s Site) isCalled(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	same := func(name string) bool {
		return strings.EqualFold(strings.TrimSuffix(name, "."), strings.TrimSuffix(host, "."))
	}
	return same("localhost") || slices.ContainsFunc(s.Names, same) || s.Certificate != nil && s.Certificate.VerifyHostname(host) == nil
}
