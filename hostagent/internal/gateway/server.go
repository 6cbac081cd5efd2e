//go:build linux

package gateway

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

const maxHeaderBytes = 64 << 10

// quiet takes net/http's complaints, which would put a guest's words in the host's log.
var quiet = log.New(io.Discard, "", 0)

// serveHTTP serves one connection, and returns when it and its handlers have ended.
func serveHTTP(ctx context.Context, conn net.Conn, handler http.Handler) {
	ctx, cancel := context.WithCancel(ctx)
	// A handler of HTTP/2 can begin after its connection has closed.
	var handling sync.RWMutex
	defer func() {
		cancel()
		handling.Lock()
		defer handling.Unlock()
	}()
	listener := &single{conn: conn, done: make(chan struct{})}
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handling.RLock()
			defer handling.RUnlock()
			if ctx.Err() != nil {
				return
			}
			if r.ProtoMajor == 1 {
				// The server never reports the end of a connection that was taken over.
				defer listener.endIfHijacked()
			}
			handler.ServeHTTP(w, r)
		}),
		ConnState: listener.follow, BaseContext: func(net.Listener) context.Context { return ctx }, ErrorLog: quiet,
		MaxHeaderBytes: maxHeaderBytes, DisableGeneralOptionsHandler: true, ReadHeaderTimeout: greetingTimeout, IdleTimeout: 10 * time.Minute,
		Protocols: &http.Protocols{}, HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 100, MaxReceiveBufferPerConnection: 512 << 10},
	}
	_, overTLS := conn.(*tls.Conn)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(overTLS)
	server.Protocols.SetUnencryptedHTTP2(!overTLS)
	_ = server.Serve(listener) // it ends only when the listener does
}

// single is a listener with one connection, which closes when that ends.
type single struct {
	conn   net.Conn
	done   chan struct{}
	ending sync.Once

	mu                 sync.Mutex
	accepted, hijacked bool
}

func (s *single) Accept() (net.Conn, error) {
	if !s.accepted {
		s.accepted = true
		return s.conn, nil
	}
	<-s.done
	return nil, net.ErrClosed
}

func (s *single) follow(_ net.Conn, state http.ConnState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hijacked = s.hijacked || state == http.StateHijacked; state == http.StateClosed {
		s.Close()
	}
}

func (s *single) endIfHijacked() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hijacked {
		s.Close()
	}
}

func (s *single) Close() error {
	s.ending.Do(func() { close(s.done) })
	return nil
}

func (s *single) Addr() net.Addr { return s.conn.LocalAddr() }
