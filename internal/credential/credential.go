// Package credential reads the passwords and certificates that a configuration points to.
package credential

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Read returns "" for no credential. Its errors never hold a value.
func Read(given *glassboxv1.Credential) (string, error) {
	if given == nil {
		return "", nil
	}
	value, place := os.Getenv(given.GetEnv()), "the variable that env names"
	if given.GetFile() != "" {
		content, err := os.ReadFile(given.GetFile())
		if err != nil {
			return "", err
		}
		value, place = string(content), given.GetFile()
	}
	if value = strings.TrimSpace(strings.TrimPrefix(value, "\uFEFF")); value == "" {
		return "", fmt.Errorf("%s is empty or not set", place)
	}
	return value, nil
}

// TLS returns nil for no settings.
func TLS(given *glassboxv1.ClientTls) (*tls.Config, error) {
	if given == nil {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if file := given.GetCaFile(); file != "" {
		content, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(content), "\uFEFF"))) {
			return nil, fmt.Errorf("%s holds no certificate in PEM", file)
		}
	}
	if given.GetCertFile() != "" || given.GetKeyFile() != "" {
		certificate, err := tls.LoadX509KeyPair(given.GetCertFile(), given.GetKeyFile())
		if err != nil {
			return nil, fmt.Errorf("cert_file and key_file: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}
