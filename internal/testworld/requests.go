package testworld

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"
)

const maxLoggedBody = 64 << 10

// Request is what a server received.
type Request struct {
	Method string
	// Host has no port.
	Host string
	// URI is the path and query, spelled as they were sent.
	URI string
	// Proto is "HTTP/1.1" or "HTTP/2.0".
	Proto  string
	Header http.Header
	// Body is cut at 64 KiB.
	Body         string
	TLS, Proxied bool
}

// Requests returns all that the registries and the API have received, in order.
func (w *World) Requests() []Request { return w.requests.all() }

// Fetches counts the requests for a URL, whatever their scheme and port.
func (w *World) Fetches(address string) (count int) {
	wanted, err := url.Parse(address)
	if err != nil {
		return 0
	}
	for _, r := range w.Requests() {
		if r.Host == wanted.Hostname() && r.URI == wanted.RequestURI() {
			count++
		}
	}
	return count
}

// handler logs each request before it answers.
func (w *World) handler(proxied bool) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		head, err := io.ReadAll(io.LimitReader(r.Body, maxLoggedBody))
		seen := Request{
			Method: r.Method, Host: (&url.URL{Host: r.Host}).Hostname(), URI: r.RequestURI, Proto: r.Proto,
			Header: r.Header.Clone(), Body: string(head), TLS: r.TLS != nil, Proxied: proxied,
		}
		if r.URL.IsAbs() {
			seen.URI = r.URL.RequestURI()
		}
		w.requests.add(seen)
		if err != nil {
			http.Error(out, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(head), r.Body))
		// The mux would redirect a path that is not clean, and refuse another method.
		if _, pattern := w.routes.Handler(r); pattern == "" {
			echo(out, r, seen)
			return
		}
		w.routes.ServeHTTP(out, r)
	})
}

// journal is a list that many may add to.
type journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (j *journal[T]) add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *journal[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}
