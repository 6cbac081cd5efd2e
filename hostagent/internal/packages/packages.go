//go:build linux

// Package packages stands between a guest and its registries. It rules on each
// package, checks its digest before the guest has all of it, keeps it in the
// tenant's cache, and records the attempt whatever comes of it.
package packages

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/glassbox/glassbox/hostagent/internal/vault"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/netpolicy"
	"github.com/glassbox/glassbox/internal/registry"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Session is one session's dealings with registries. It is safe for concurrent use.
type Session struct {
	cache *Cache
	// scope keeps what credentials fetched from the tenant's other sessions.
	scope              string
	delivered          atomic.Uint64
	readAhead, reading chan struct{}

	Installs
	debs debLists

	mu sync.Mutex
	// indexes has each package's page, as this session fetched it.
	indexes map[key]fetched
}

// NewSession begins with nothing downloaded.
func NewSession(cache *Cache) *Session {
	return &Session{
		cache: cache, scope: rand.Text(), readAhead: make(chan struct{}, wholeAtOnce), reading: make(chan struct{}, indexesAtOnce),
		indexes: map[key]fetched{},
	}
}

// Delivered counts the bytes of packages that the session has been given.
func (s *Session) Delivered() *atomic.Uint64 { return &s.delivered }

// Gateway is what a request is carried out with.
type Gateway struct {
	Policy *netpolicy.Policy
	// Send applies the network's rules. via is empty for the guest's own request.
	Send func(request *http.Request, via string) (*http.Response, error)
	// Record returns once an event is on disk.
	Record func(event.Observation) error
}

// exchange is one request about a package.
type exchange struct {
	*Session
	Gateway
	request *http.Request
	item    registry.Item
	// from is empty on a host that is no registry.
	from   []*registry.Registry
	action *glassboxv1.PackageAction
}

// RoundTrip answers a request that the network's rules allow. A refusal is a netpolicy.Verdict.
func (s *Session) RoundTrip(request *http.Request, gateway Gateway) (*http.Response, error) {
	x := &exchange{Session: s, Gateway: gateway, request: request}
	x.item, x.from = x.Policy.Identify(request.URL)
	if x.from != nil {
		x.trimRequest()
	} else if x.item.Role == 0 || x.item.Role == registry.File && !strings.EqualFold(request.Method, http.MethodGet) {
		return x.Send(request, "")
	}
	x.action = &glassboxv1.PackageAction{
		Manager: x.item.Manager, Name: cut(x.item.Name), Version: cut(x.item.Version),
		Registry: registry.Origin(request.URL), Url: cut(registry.Origin(request.URL) + request.URL.EscapedPath()),
	}
	if x.from != nil {
		x.action.Registry = x.from[0].URL.String()
	}
	verdict, pins := x.Policy.PackageAt(request.URL, x.item)
	switch x.action.Rule = verdict.Rule; {
	case !verdict.Allowed:
		return nil, x.conclude(verdict)
	case x.item.Role == registry.File || len(pins) > 0:
		return x.download(pins)
	case x.item.Role == registry.Index:
		return x.index()
	}
	return x.clone()
}

func cut(text string) string { return strings.ToValidUTF8(text[:min(len(text), 2048)], "\uFFFD") }

var passedHeaders = []string{"Accept", "Authorization", "User-Agent", "Git-Protocol"}

// trimRequest leaves nothing that could change a registry, poison the cache, or get part of a file.
func (x *exchange) trimRequest() {
	passed := passedHeaders
	if x.item.Role == registry.GitFetch {
		passed = append(slices.Clone(passed), "Content-Type", "Content-Encoding")
	} else {
		x.request.Body, x.request.ContentLength, x.request.TransferEncoding = nil, 0, nil
	}
	x.request.Trailer = nil
	for name, values := range x.request.Header {
		if !slices.Contains(passed, name) && !hasPlaceholder(values) {
			delete(x.request.Header, name)
		}
	}
}

func hasPlaceholder(values []string) bool {
	return slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, vault.PlaceholderPrefix) })
}

// scopeOf is empty for a request that anyone could have made.
func (x *exchange) scopeOf(header http.Header) string {
	for name, values := range header {
		if name == "Authorization" || hasPlaceholder(values) {
			return x.scope
		}
	}
	return ""
}

// offline returns the refusal for something that the cache lacks, if no registry may be contacted.
func (x *exchange) offline(what any) error {
	rule, offline := x.Policy.Offline()
	if !offline || x.from == nil && x.item.Manager == registry.Download {
		return nil
	}
	return outcome{event.PackageOffline, netpolicy.Refusal(rule, "the session is offline, and the cache does not have %v", what)}
}

// outcome is an error with a result of its own.
type outcome struct {
	result string
	error
}

func (o outcome) Unwrap() error { return o.error }

// conclude records the attempt, and returns failure or why it could not be recorded.
func (x *exchange) conclude(failure error) error {
	seen := event.Observation{Kind: event.PackageDownload, Outcome: event.Success}
	x.action.Result = event.PackageDownloaded
	if refusal, refused := errors.AsType[netpolicy.Verdict](failure); refused {
		seen.Outcome, x.action.Result, x.action.Rule, x.action.Message = event.Denied, event.PackageDenied, refusal.Rule, cut(refusal.Message)
	} else if failure != nil {
		seen.Outcome, x.action.Result, x.action.Message = event.Failure, event.PackageFailed, cut(failure.Error())
	}
	if own, ok := errors.AsType[outcome](failure); ok {
		x.action.Result = own.result
	}
	if failure == nil {
		x.downloaded(x.item.Package, x.action)
	}
	seen.Detail = &glassboxv1.Detail{Body: &glassboxv1.Detail_Package{Package: x.action}}
	if err := x.Record(seen); failure == nil {
		return err
	}
	return failure
}

// unwelcome is the failure of a response that is passed on as it came.
func unwelcome(response *http.Response) error {
	err := fmt.Errorf("the server answered %d", response.StatusCode)
	if response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusGone {
		return outcome{event.PackageNotFound, err}
	}
	return err
}

// follow sends a request, and goes where it is redirected.
func (x *exchange) follow(request *http.Request, via string) (*http.Response, error) {
	const most = 5
	for range most + 1 {
		response, err := x.Send(request, via)
		if err != nil {
			return nil, err
		}
		next, err := response.Location()
		if response.StatusCode/100 != 3 || err != nil {
			return response, nil //nolint:nilerr // without a place to go, it is the answer
		}
		response.Body.Close()
		request, via = derive(request, next), "redirect"
	}
	return nil, fmt.Errorf("more than %d redirects", most)
}

// derive makes a request for another URL. Credentials stay with their origin.
func derive(request *http.Request, u *url.URL) *http.Request {
	next := request.Clone(request.Context())
	if next.URL, next.Host = u, ""; registry.Origin(u) != registry.Origin(request.URL) {
		next.Header = http.Header{"Accept": request.Header.Values("Accept"), "User-Agent": request.Header.Values("User-Agent")}
	}
	return next
}

// clone passes on one step of git's conversation. Those that ask for commits are downloads.
func (x *exchange) clone() (*http.Response, error) {
	if err := x.offline(x.item.Package); err != nil {
		return nil, x.conclude(err)
	}
	var fetches bool
	if x.item.Role == registry.GitFetch && x.request.Body != nil {
		start, err := peek(x.request)
		if err != nil {
			return nil, x.conclude(err)
		}
		x.action.Version, fetches = registry.Wanted(start)
	}
	x.request.Header.Del("Accept-Encoding")
	response, err := x.Send(x.request, "")
	switch {
	case err != nil:
		return nil, x.conclude(err)
	// git asks without credentials first, and follows redirects itself.
	case response.StatusCode > http.StatusUnauthorized:
		_ = x.conclude(unwelcome(response)) // a ledger that fails ends the session
	case response.StatusCode == http.StatusOK && fetches:
		return x.deliver(response, &delivery{})
	}
	return response, nil
}

// peek returns the start of a request's body, and leaves it to be read again.
func peek(request *http.Request) ([]byte, error) {
	start, err := io.ReadAll(io.LimitReader(request.Body, 64<<10))
	if err != nil {
		return nil, err
	}
	request.Body = readCloser{io.MultiReader(bytes.NewReader(start), request.Body), request.Body}
	if request.Header.Get("Content-Encoding") == "gzip" {
		plain, err := gzip.NewReader(bytes.NewReader(start))
		if err != nil {
			return nil, err
		}
		start, _ = io.ReadAll(io.LimitReader(plain, 64<<10)) // it may be cut short
	}
	return start, nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

// respond makes a response of a cached entry.
func (x *exchange) respond(cached *entry) *http.Response {
	return &http.Response{
		StatusCode: http.StatusOK, Request: x.request, Body: cached, ContentLength: cached.Size(),
		Header: http.Header{"Content-Type": {cached.contentType}, "Content-Length": {fmt.Sprint(cached.Size())}},
	}
}
