package sink

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// certificate is self-signed, for 127.0.0.1 and example.com. The file holds its key too.
func certificate(t *testing.T) (tls.Certificate, string) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	pair, path := server.TLS.Certificates[0], filepath.Join(t.TempDir(), "tls.pem")
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	check(t, err)
	check(t, os.WriteFile(path, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	return pair, path
}

func TestSyslogCountsOnlyAConnectionThatWasReadToItsEnd(t *testing.T) {
	pair, path := certificate(t)
	for name, c := range map[string]struct {
		confirmed bool
		behave    func(*tls.Conn)
	}{
		"answers close_notify":   {true, func(c *tls.Conn) { _, _ = io.Copy(io.Discard, c); _ = c.Close() }},
		"reads all and closes":   {true, func(c *tls.Conn) { _, _ = io.Copy(io.Discard, c) }},
		"closes at once":         {false, func(*tls.Conn) {}},
		"says goodbye at once":   {false, func(c *tls.Conn) { _ = c.Close() }},
		"says goodbye, and dies": {false, func(c *tls.Conn) { _ = c.CloseWrite(); time.Sleep(20 * time.Millisecond) }},
		"dies halfway":           {false, func(c *tls.Conn) { _, _ = io.CopyN(io.Discard, c, 5000); time.Sleep(20 * time.Millisecond) }},
	} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			check(t, err)
			var serving sync.WaitGroup
			defer serving.Wait()
			defer listener.Close()
			serving.Go(func() {
				for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
					if secure := tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{pair}}); secure.Handshake() == nil {
						c.behave(secure)
					}
					_ = conn.Close()
				}
			})
			r := newRig(t, "tls: {ca_file: %q}, syslog: {address: %q}", path, listener.Addr())
			r.execs(30)
			if err := r.once(); (err == nil) != c.confirmed || (r.status().Cursor == "30") != c.confirmed {
				t.Errorf("%v, %+v", err, r.status())
			}
			r.config.Tls = nil
			r.execs(1)
			wantError(t, r.once(), "certificate")
		})
	}
}
