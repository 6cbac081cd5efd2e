// Package testworld is a small internet on loopback, for tests, benchmarks and
// the demo: package registries, an API, a corporate proxy and a DNS server.
//
// All content is generated, and is the same in every world. Nothing here ever
// dials out. One pair of ports serves every name, told apart by the Host header.
// Whatever no registry or route claims is answered with an [Echo], so an attempt
// to publish succeeds unless something on the way refuses it.
package testworld

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// The names that [World.Gateway] points at the world. Any other works too, once
// it leads there.
const (
	PipHost      = "pypi.example"
	NpmHost      = "npm.example"
	AptHost      = "debian.example"
	GoHost       = "go.example"
	CargoHost    = "cargo.example"
	GitHost      = "git.example"
	DownloadHost = "downloads.example"
	// FilesHost keeps the wheels and crates, apart from their indexes.
	FilesHost = "files.example"
	APIHost   = "api.example"
	// SecondHost and OtherHost answer as APIHost does.
	SecondHost = "second.example"
	OtherHost  = "other.example"
)

// Loopback is the address of every server.
const Loopback = "127.0.0.1"

// World is a set of running servers. It is safe for concurrent use.
type World struct {
	// TLSPort speaks HTTP/1.1 and HTTP/2, and PlainPort HTTP/1.1 without TLS.
	TLSPort, PlainPort int
	// CAFile is the PEM file of the authority that signs each name's certificate.
	CAFile string
	Roots  *x509.CertPool
	Proxy  *Proxy
	DNS    *DNS

	dir      string
	routes   *http.ServeMux
	requests journal[Request]
	running  sync.WaitGroup
	// life ends streams and WebSockets when the world closes.
	life    context.Context
	end     context.CancelFunc
	closers []func() error

	mu       sync.Mutex
	packages []*Package
	tampered map[*Package]bool
}

// Start returns a world that holds the packages of [Stock].
func Start() (*World, error) {
	dir, err := os.MkdirTemp("", "testworld-")
	if err != nil {
		return nil, err
	}
	w := &World{dir: dir, CAFile: filepath.Join(dir, "ca.pem"), routes: http.NewServeMux(), tampered: map[*Package]bool{}}
	w.life, w.end = context.WithCancel(context.Background())
	if err := w.start(); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

func (w *World) start() error {
	ca, err := newAuthority("Test World", w.CAFile)
	if err != nil {
		return err
	}
	w.Roots = ca.roots
	w.routePip()
	w.routeNpm()
	w.routeApt()
	w.routeGo()
	w.routeCargo()
	w.routeGit()
	w.routeDownloads()
	w.routeAPI()
	if w.TLSPort, err = w.listen(w.handler(false), ca.config()); err != nil {
		return err
	}
	if w.PlainPort, err = w.listen(w.handler(false), nil); err != nil {
		return err
	}
	for _, p := range Stock() {
		if _, err := w.Publish(p); err != nil {
			return err
		}
	}
	return errors.Join(w.startProxy(), w.startDNS())
}

func (w *World) listen(handler http.Handler, secure *tls.Config) (port int, _ error) {
	listener, err := net.Listen("tcp", Loopback+":0")
	if err != nil {
		return 0, err
	}
	w.serve(listener, handler, secure)
	return listener.Addr().(*net.TCPAddr).Port, nil
}

func (w *World) serve(listener net.Listener, handler http.Handler, secure *tls.Config) {
	server := &http.Server{
		Handler:     handler,
		TLSConfig:   secure,
		BaseContext: func(net.Listener) context.Context { return w.life },
		// Tests break handshakes on purpose.
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	w.closers = append(w.closers, server.Close)
	w.running.Go(func() {
		if secure == nil {
			_ = server.Serve(listener)
		} else {
			_ = server.ServeTLS(listener, "", "")
		}
	})
}

// Close stops every server and removes the world's files.
func (w *World) Close() (err error) {
	w.end()
	for _, stop := range w.closers {
		err = errors.Join(err, stop())
	}
	w.running.Wait()
	return errors.Join(err, os.RemoveAll(w.dir))
}

// Handle adds a route, by a pattern of [http.ServeMux] such as "GET api.example/me".
func (w *World) Handle(pattern string, handler http.HandlerFunc) { w.routes.Handle(pattern, handler) }

// URL is the origin of a name over TLS, such as https://api.example:40001.
func (w *World) URL(host string) string { return fmt.Sprintf("https://%s:%d", host, w.TLSPort) }

// PlainURL is the origin of a name without TLS.
func (w *World) PlainURL(host string) string { return fmt.Sprintf("http://%s:%d", host, w.PlainPort) }

// Client reaches the world directly, by any name, over HTTP/2 where it can.
func (w *World) Client() *http.Client {
	return &http.Client{Transport: &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: w.Roots},
		ForceAttemptHTTP2: true,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address)
			return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(Loopback, port))
		},
	}}
}

// Gateway returns the settings that lead a gateway to the world, and send its
// lookups of all other names to [World.DNS].
func (w *World) Gateway() *glassboxv1.GatewaySettings {
	settings := &glassboxv1.GatewaySettings{CaFile: w.CAFile, Dns: w.DNS.Address, Hosts: map[string]string{}}
	for _, host := range []string{PipHost, NpmHost, AptHost, GoHost, CargoHost, GitHost, DownloadHost, FilesHost, APIHost, SecondHost, OtherHost} {
		settings.Hosts[host] = Loopback
	}
	return settings
}

// Allow returns the rule that opens a name, on both of the world's ports.
func (w *World) Allow(host string) *glassboxv1.NetworkRule {
	return &glassboxv1.NetworkRule{Host: host, Cidr: Loopback, Ports: []uint32{uint32(w.TLSPort), uint32(w.PlainPort)}}
}

// Registries returns one for each manager. Only apt's is without TLS.
func (w *World) Registries() []*glassboxv1.Registry {
	return []*glassboxv1.Registry{
		{Manager: "pip", Cidr: Loopback, Url: w.URL(PipHost) + "/simple", Files: []string{w.URL(FilesHost) + "/wheels"}},
		{Manager: "npm", Cidr: Loopback, Url: w.URL(NpmHost)},
		{Manager: "apt", Cidr: Loopback, Url: w.PlainURL(AptHost) + "/debian"},
		{Manager: "go", Cidr: Loopback, Url: w.URL(GoHost)},
		{Manager: "cargo", Cidr: Loopback, Url: w.URL(CargoHost) + "/index", Files: []string{w.URL(FilesHost) + "/crates"}},
		{Manager: "git", Cidr: Loopback, Url: w.URL(GitHost) + "/team"},
		{Manager: "download", Cidr: Loopback, Url: w.URL(DownloadHost) + "/releases"},
	}
}
