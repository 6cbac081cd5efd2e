package testworld

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"sync"
)

// ProxyPassword is part of [Proxy.URL].
const ProxyPassword = "proxy-password-5d1c"

// Proxy is a corporate proxy: it wants a password, and opens TLS with an
// authority of its own. Behind it, every name and port is the world.
type Proxy struct {
	// Address is HOST:PORT, and URL has the credentials too.
	Address, URL string
	CAFile       string

	tunnels journal[string]
}

// Tunnels returns the HOST:PORT of each CONNECT that was accepted.
func (p *Proxy) Tunnels() []string { return p.tunnels.all() }

func (w *World) startProxy() error {
	const credentials = "staff:" + ProxyPassword
	p := &Proxy{CAFile: filepath.Join(w.dir, "proxy-ca.pem")}
	ca, err := newAuthority("Corporate Proxy", p.CAFile)
	if err != nil {
		return err
	}
	behind := w.handler(true)
	opened := &tunnelListener{tunnels: make(chan net.Conn), closed: make(chan struct{})}
	w.serve(opened, behind, ca.config())

	port, err := w.listen(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(credentials)):
			out.Header().Set("Proxy-Authenticate", `Basic realm="proxy"`)
			out.WriteHeader(http.StatusProxyAuthRequired)
		case r.Method == http.MethodConnect:
			p.tunnels.add(r.Host)
			opened.take(out)
		default:
			r.Header.Del("Proxy-Authorization")
			behind.ServeHTTP(out, r)
		}
	}), nil)
	p.Address = fmt.Sprintf("%s:%d", Loopback, port)
	p.URL = "http://" + credentials + "@" + p.Address
	w.Proxy = p
	return err
}

// tunnelListener hands the connections of CONNECT requests to a server.
type tunnelListener struct {
	tunnels chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func (l *tunnelListener) take(out http.ResponseWriter) {
	tunnel, _, err := http.NewResponseController(out).Hijack()
	if err != nil {
		return
	}
	_, _ = io.WriteString(tunnel, "HTTP/1.1 200 Connection established\r\n\r\n")
	select {
	case l.tunnels <- tunnel:
	case <-l.closed:
		tunnel.Close()
	}
}

func (l *tunnelListener) Accept() (net.Conn, error) {
	select {
	case tunnel := <-l.tunnels:
		return tunnel, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *tunnelListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *tunnelListener) Addr() net.Addr { return &net.TCPAddr{} }
