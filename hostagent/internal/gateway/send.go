//go:build linux

package gateway

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/glassbox/glassbox/hostagent/internal/vault"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/netpolicy"
	"github.com/glassbox/glassbox/internal/registry"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// newTransport reaches c's target, whatever URL it is given. Its connections end with life.
func (c *connection) newTransport(life context.Context, scheme string, dialled net.Conn) *http.Transport {
	var used atomic.Bool
	return &http.Transport{
		Proxy: func(r *http.Request) (*url.URL, error) {
			route, err := c.findRoute(r.Context())
			if err != nil || scheme != "http" || dialled != nil {
				return nil, err
			}
			// Proxies commonly refuse to tunnel to port 80.
			return route.proxies[scheme], nil
		},
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			if dialled != nil && !used.Swap(true) {
				return dialled, nil
			}
			route, err := c.findRoute(life)
			if err != nil {
				return nil, err
			}
			way := scheme
			if dialled != nil {
				way = "https"
			}
			conn, err := c.dial(life, route, way)
			if err != nil {
				return nil, err
			}
			return &bounded{conn, context.AfterFunc(life, func() { conn.Close() })}, nil
		},
		TLSClientConfig: &tls.Config{RootCAs: c.gateway.config.World.roots()}, TLSHandshakeTimeout: dialTimeout,
		ForceAttemptHTTP2: true, DisableCompression: true, MaxIdleConnsPerHost: 8, MaxResponseHeaderBytes: 4 * maxHeaderBytes,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 2 << 20, MaxReceiveBufferPerConnection: 4<<20 - 1},
	}
}

// bounded is a connection that would otherwise be closed when a context ends.
type bounded struct {
	net.Conn
	release func() bool
}

func (b *bounded) Close() error {
	b.release()
	return b.Conn.Close()
}

// send is the only way that a request leaves. via is empty for the guest's own.
func (in *inspector) send(request *http.Request, via string) (*http.Response, error) {
	if via == "" && request.ProtoMajor == 2 && in.scheme == "http" {
		return in.lend(in.cleartext, request, in.target)
	} else if via == "" {
		return in.lend(in.transport, request, in.target)
	}
	x := in.newExchange(request.Method, request.URL, via)
	defer x.end()
	response, err := in.sendOwn(request, x)
	if err != nil {
		_ = x.fail(err)
		return nil, err
	}
	x.status.Store(uint32(response.StatusCode))
	return response, nil
}

// sendOwn makes a request that a download needs, under the same rules as the guest's.
func (in *inspector) sendOwn(request *http.Request, x *exchange) (*http.Response, error) {
	g, u := in.gateway, request.URL
	target, err := netpolicy.ParseTarget(u.Hostname(), registry.Port(u))
	if err != nil {
		return nil, err
	}
	verdict := g.Policy().Redirect(target, u)
	if x.allow(verdict); !verdict.Allowed {
		return nil, netpolicy.Refusal(verdict.Rule, "the download leads to %s, and %s; add that to the registry's files", registry.Origin(u), verdict.Message)
	}
	if target == in.target && u.Scheme == in.scheme {
		return in.lend(in.transport, request, target)
	}
	ctx, other, err := g.begin(request.Context(), in.process, u.Scheme, target)
	if err != nil {
		return nil, err
	}
	var received atomic.Uint64
	end := func(err error) {
		other.update(func(record *glassboxv1.Connection) { record.ReceivedBytes = received.Load() })
		other.conclude(err)
		g.leave(other)
	}
	response, err := in.lend(other.newTransport(ctx, u.Scheme, nil), request.WithContext(ctx), target)
	if err != nil {
		end(err)
		return nil, err
	}
	response.Body = &ending{&counted{response.Body, &received, func(error) {}}, sync.OnceFunc(func() { end(context.Cause(ctx)) })}
	return response, nil
}

// ending is a body that has a connection to itself.
type ending struct {
	io.ReadCloser
	end func()
}

func (e *ending) Close() error {
	defer e.end()
	return e.ReadCloser.Close()
}

// lend sends a request with the secrets that its target may have, and takes them out of the response.
func (in *inspector) lend(transport *http.Transport, request *http.Request, target netpolicy.Target) (*http.Response, error) {
	// The caller's copy keeps its placeholders, for wherever it is redirected.
	request = request.Clone(request.Context())
	if request.Host == "" {
		request.Host = strings.TrimPrefix(registry.Origin(request.URL), request.URL.Scheme+"://")
	}
	loan := in.gateway.config.Vault.Lend(request, target)
	for _, use := range loan.Uses {
		seen := event.Observation{Kind: event.SecretUse, Outcome: event.Success, Detail: &glassboxv1.Detail{Body: &glassboxv1.Detail_Secret{Secret: use}}}
		if use.GetReason() != "" {
			seen.Outcome = event.Denied
			in.gateway.denials.add(in.process, "the secret "+use.GetName()+" for "+target.String(),
				netpolicy.Refusal("secrets", "the request went with its placeholder, since %s", vault.Refusals[use.GetReason()]))
		}
		if err := in.gateway.commit(request.Context(), in.process, seen); err != nil {
			return nil, err
		}
	}
	proxy, err := transport.Proxy(request)
	if err != nil {
		return nil, err
	}
	credentials := proxy != nil && proxy.User != nil
	if credentials && strings.EqualFold(request.Method, http.MethodTrace) {
		return nil, netpolicy.Refusal("gateway.proxy", "TRACE would show the proxy's credentials")
	}
	response, err := transport.RoundTrip(request)
	if errors.As(err, &x509.UnknownAuthorityError{}) {
		return nil, fmt.Errorf("%w; the operator can add that authority as gateway.ca_file", err)
	} else if err != nil {
		return nil, err
	}
	if credentials && response.StatusCode >= http.StatusBadRequest {
		// A proxy's error page may quote the request.
		loan.Withhold(basicCredentials(proxy.User))
	}
	if err := loan.Scrub(response); err != nil {
		response.Body.Close()
		return nil, err
	}
	return response, nil
}
