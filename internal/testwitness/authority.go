//go:build linux

package testwitness

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

const authorityConfig = `[tsa]
default_tsa = authority
[authority]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
accuracy = secs:1
ess_cert_id_alg = sha256
[req]
distinguished_name = name
[name]
[root]
basicConstraints = critical,CA:true
[signer]
extendedKeyUsage = critical,timeStamping
`

// Authority answers RFC 3161 requests with `openssl ts`.
type Authority struct {
	*httptest.Server
	// Root is the PEM file of the certificate that vouches for it.
	Root string
}

// StartAuthority returns an authority whose subject is CN=clock.example. It needs dir to itself.
func StartAuthority(dir string) (*Authority, error) {
	openssl := func(input io.Reader, arguments string) (string, error) {
		cmd := exec.Command("openssl", append(strings.Fields(arguments), "-config", "openssl.cnf")...)
		cmd.Dir, cmd.Stdin = dir, input
		return output(cmd)
	}
	if err := os.WriteFile(filepath.Join(dir, "openssl.cnf"), []byte(authorityConfig), 0o600); err != nil {
		return nil, err
	}
	for _, certificate := range []string{
		"-extensions root -subj /CN=root.example -keyout root.key -out root.pem",
		"-extensions signer -subj /CN=clock.example -keyout signer.key -out signer.pem -CA root.pem -CAkey root.key",
	} {
		if _, err := openssl(nil, "req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 "+certificate); err != nil {
			return nil, err
		}
	}
	var serial sync.Mutex
	return &Authority{Root: filepath.Join(dir, "root.pem"), Server: httptest.NewServer(http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
		serial.Lock()
		defer serial.Unlock()
		reply, err := openssl(r.Body, "ts -reply -queryfile /dev/stdin")
		if err != nil {
			http.Error(to, err.Error(), http.StatusInternalServerError)
			return
		}
		to.Header().Set("Content-Type", "application/timestamp-reply")
		_, _ = io.WriteString(to, reply)
	}))}, nil
}
