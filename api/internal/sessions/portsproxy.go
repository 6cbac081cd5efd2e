//go:build linux

package sessions

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/hostagent"
)

// Bounds on what a server in a session sends before its body.
const (
	maxResponseHeaderBytes = 64 << 10
	maxInterimResponses    = 8
)

// splitPortPath cuts /v1/sessions/{id}/ports/{port}/http from the path that follows it.
func splitPortPath(escaped string) (route, rest string, found bool) {
	parts := strings.SplitAfterN(escaped, "/", 8)
	if len(parts) < 8 || parts[1]+parts[2]+parts[4]+parts[6] != "v1/sessions/ports/http/" {
		return "", "", false
	}
	rest = "/" + parts[7]
	return strings.TrimSuffix(escaped, rest), rest, true
}

// AroundPorts stands before the router. It sandboxes even the gate's answers on
// ServePort's route, and hides the session's part of the path, in which the
// router would tidy away doubled slashes and dots.
func AroundPorts(router http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if route, _, found := splitPortPath(r.URL.EscapedPath()); found {
			sandbox(w.Header())
			r = r.Clone(r.Context())
			setPath(r.URL, route+"/")
		}
		router.ServeHTTP(w, r)
	})
}

// setPath takes what URL.EscapedPath returned, or part of it.
func setPath(address *url.URL, escaped string) {
	address.Path, _ = url.PathUnescape(escaped)
	address.RawPath = escaped
}

// ServePort passes a request to an HTTP server in a session, over a connection of its own.
func (s *Service) ServePort(w http.ResponseWriter, r *http.Request) (failure error) {
	sandbox(w.Header())
	asked, err := url.ParseRequestURI(r.RequestURI)
	if err != nil {
		return problem.Invalid.Errorf("%v", err)
	}
	route, rest, found := splitPortPath(asked.EscapedPath())
	if !found {
		return problem.Invalid.Errorf("write the path as /v1/sessions/ID/ports/PORT/http/PATH")
	}
	server, port, err := s.dial(r)
	if err != nil {
		return err
	}
	// A server may answer while it still reads. HTTP/2 needs no telling.
	_ = http.NewResponseController(w).EnableFullDuplex()
	defer r.Body.Close()
	conn := &askedFirst{Connection: server, asked: make(chan struct{})}
	defer conn.Close()

	target := &url.URL{Scheme: "http", Host: fmt.Sprint("localhost:", port), RawQuery: asked.RawQuery, ForceQuery: asked.ForceQuery}
	setPath(target, rest)
	proxy := httputil.ReverseProxy{
		Transport: &http.Transport{
			DialContext:       func(context.Context, string, string) (net.Conn, error) { return conn, nil },
			DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxResponseHeaderBytes,
		},
		Rewrite: func(request *httputil.ProxyRequest) {
			request.Out.URL, request.Out.Host = target, ""
			confineRequest(request.Out)
		},
		ModifyResponse: func(response *http.Response) error {
			sandbox(w.Header()) // an interim response clears them all
			return confineResponse(response, r, route)
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			sandbox(w.Header())
			if failure = explainPort(err); problem.Reason(failure) == "" && r.Context().Err() == nil {
				failure = problem.PortClosed.Errorf("the server on port %d gave no usable HTTP response: %.200s", port, err.Error())
			}
		},
		FlushInterval: -1,
		// A workload must not write to the operator's log.
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
	}
	proxy.ServeHTTP(bareInterim{w}, r.WithContext(boundInterim(r.Context())))
	if failure == nil {
		clear(w.Header()) // all that is unsent is the server's trailers
	}
	return failure
}

func boundInterim(ctx context.Context) context.Context {
	count := 0
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got1xxResponse: func(int, textproto.MIMEHeader) error {
		if count++; count > maxInterimResponses {
			return errors.New("too many interim responses")
		}
		return nil
	}})
}

// bareInterim sends 1xx responses without the server's headers: a browser acts
// on early hints before any sandbox exists.
type bareInterim struct{ http.ResponseWriter }

func (b bareInterim) WriteHeader(status int) {
	if status < http.StatusOK {
		clear(b.Header())
		sandbox(b.Header())
	}
	b.ResponseWriter.WriteHeader(status)
}

func (b bareInterim) Unwrap() http.ResponseWriter { return b.ResponseWriter }

// askedFirst is a Connection as net/http wants it. It reads nothing before the
// request is on its way, or net/http would log what a server says unasked.
type askedFirst struct {
	*hostagent.Connection
	asking sync.Once
	asked  chan struct{}
}

func (c *askedFirst) Read(into []byte) (int, error) {
	<-c.asked
	return c.Connection.Read(into)
}

func (c *askedFirst) Write(data []byte) (int, error) {
	c.asking.Do(func() { close(c.asked) })
	return c.Connection.Write(data)
}

func (c *askedFirst) Close() error {
	defer c.asking.Do(func() { close(c.asked) })
	return c.Connection.Close()
}

func (*askedFirst) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*askedFirst) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*askedFirst) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*askedFirst) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*askedFirst) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
