//go:build linux

package sessions

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/glassbox/glassbox/internal/tunnel"
	"github.com/glassbox/glassbox/internal/weblogin"
)

const subprotocolHeader = "Sec-Websocket-Protocol"

// sandbox gives a page an origin that is no one's, and keeps it out of caches,
// which would serve it without a key. A policy of the page's own can only add to this.
func sandbox(header http.Header) {
	header.Set("Content-Security-Policy", "sandbox allow-scripts allow-forms allow-modals allow-popups allow-downloads")
	header.Set("Cache-Control", "no-store")
}

// originHeaders begin the names of headers that outlast the page or speak for our
// whole origin: to a browser, to a proxy before us, or to a client of the API.
var originHeaders = []string{
	"set-cookie", "set-login", "clear-site-data", "sec-session-", "secure-session-", "www-authenticate",
	"service-worker-", "use-as-dictionary", "speculation-rules", "refresh", "origin-", "access-control-",
	"strict-transport-security", "alt-svc", "public-key-pins", "expect-ct", "accept-ch", "critical-ch",
	"nel", "report-to", "reporting-endpoints", "attribution-reporting-",
	"cache-control", "cdn-cache-control", "surrogate-", "x-accel-", "x-sendfile",
	"glassbox-",
}

func subprotocols(header http.Header) []string {
	return strings.FieldsFunc(strings.Join(header.Values(subprotocolHeader), ","), func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
}

// confineRequest takes out all that a caller proves itself with.
func confineRequest(request *http.Request) {
	header := request.Header
	theirs := slices.DeleteFunc(subprotocols(header), func(name string) bool {
		return name == tunnel.Subprotocol || strings.Contains(name, "bearer.")
	})
	// Expect is answered here, when the body is first read.
	for _, name := range []string{"Authorization", "Cookie", weblogin.Header, subprotocolHeader, "Expect"} {
		header.Del(name)
	}
	if len(theirs) > 0 {
		header.Set(subprotocolHeader, strings.Join(theirs, ", "))
	}
	// After an upgrade to HTTP/2, the caller's next requests would go straight in, key and all.
	if !wantsWebSocket(request) {
		header.Del("Upgrade")
		header.Del("Connection")
	}
	request.Trailer = nil
}

// confineResponse takes out all that would act on our origin. The caller asked below route.
func confineResponse(response *http.Response, asked *http.Request, route string) error {
	if response.StatusCode < http.StatusContinue {
		return fmt.Errorf("its status is %d", response.StatusCode)
	}
	// The text of a 101 would be sent on as it came.
	response.Status, response.Trailer = "", nil
	header := response.Header
	maps.DeleteFunc(header, func(name string, _ []string) bool {
		name = strings.ToLower(name)
		return slices.ContainsFunc(originHeaders, func(start string) bool { return strings.HasPrefix(name, start) })
	})
	location := header.Get("Location")
	header.Del("Location")
	if inside, ok := onSameServer(response.Request.URL, location); ok {
		header.Set("Location", route+inside)
	} else if location != "" {
		header.Set("Glassbox-Location", location)
	}
	// A browser gives up unless one of the subprotocols that it offered is chosen.
	if response.StatusCode == http.StatusSwitchingProtocols && header.Get(subprotocolHeader) == "" && slices.Contains(subprotocols(asked.Header), tunnel.Subprotocol) {
		header.Set(subprotocolHeader, tunnel.Subprotocol)
	}
	return nil
}

// onSameServer returns a redirect from its path on, if it stays on base's server. A
// client follows with its key, so any other could spend that key on our API.
func onSameServer(base *url.URL, location string) (string, bool) {
	to, err := base.Parse(location)
	if location == "" || err != nil || to.Scheme != base.Scheme || to.Port() != base.Port() ||
		!slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, to.Hostname()) ||
		slices.Contains(strings.Split(to.Path, "/"), "..") { // these were escaped, and a browser undoes that
		return "", false
	}
	if to.Fragment != "" {
		return to.RequestURI() + "#" + to.EscapedFragment(), true
	}
	return to.RequestURI(), true
}
