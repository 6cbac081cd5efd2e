package receiver

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/glassbox/glassbox/internal/credential"
	"github.com/glassbox/glassbox/internal/settings"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const dialTimeout = 15 * time.Second

// syslog sends RFC 5424 messages as RFC 5425 says. That has no acknowledgement,
// so each request is a connection, and its orderly end stands in for one.
type syslog struct {
	address string
	tls     *tls.Config
}

func newSyslog(config *glassboxv1.Sink) (*Receiver, error) {
	address := strings.TrimSpace(config.GetSyslog().GetAddress())
	host, port, err := net.SplitHostPort(address)
	if err != nil || host == "" || strings.ContainsAny(host, "/@ ") || !validPort(port) {
		return nil, settings.At(errors.New("give HOST:PORT, such as syslog.example:6514"), "syslog", "address")
	}
	limit := int(cmp.Or(config.GetSyslog().GetMaxBytes(), 8096))
	if limit < 2048 {
		return nil, settings.At(errors.New("give 2048 or more, which every receiver must take"), "syslog", "max_bytes")
	}
	secure, err := credential.TLS(cmp.Or(config.GetTls(), &glassboxv1.ClientTls{}))
	if err != nil {
		return nil, settings.At(err, "tls")
	}
	secure.ServerName = host
	return &Receiver{protocol: &syslog{address, secure}, requestBytes: 1_000_000, recordBytes: limit}, nil
}

// frame puts no byte order mark before the line, since parsers of JSON and CEF trip on one.
func (s *syslog) frame(r *Record, line []byte) []byte {
	const logAudit = 13
	// Informational, notice, warning, error and critical.
	severity := 7 - min(max(r.Severity, 1), 5)
	header := fmt.Sprintf("<%d>1 %s %s glassbox - %s - ", logAudit*8+severity,
		r.Time.UTC().Format("2006-01-02T15:04:05.000000Z"), headerField(r.Host, 255), headerField(r.Kind, 32))
	return fmt.Appendf(nil, "%d %s%s", len(header)+len(line), header, line)
}

func headerField(value string, limit int) string {
	value = strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' {
			return '_'
		}
		return r
	}, value)
	return cmp.Or(value[:min(len(value), limit)], "-")
}

func (s *syslog) post(ctx context.Context, records []*Record) ([]Refusal, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", s.address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	tcp, _ := conn.(*net.TCPConn)
	if err := s.exchange(ctx, tcp, join(nil, records, "")); err != nil {
		return nil, fmt.Errorf("%s did not confirm that it read all: %w", s.address, cmp.Or(ctx.Err(), err))
	}
	return nil, nil
}

func (s *syslog) exchange(ctx context.Context, tcp *net.TCPConn, frames []byte) error {
	secure := tls.Client(tcp, s.tls)
	if _, err := secure.Write(frames); err != nil {
		return err
	}
	if err := secure.CloseWrite(); err != nil {
		return err
	}
	// The receiver should answer close_notify with its own, but rsyslog just
	// closes. Either way TCP tells the rest: a socket that is closed with bytes
	// unread sends a reset, and bytes that come later are never acknowledged.
	if _, err := io.Copy(io.Discard, secure); err != nil {
		return err
	}
	_ = tcp.CloseWrite() // For a receiver that waits for it. A reset shows below.
	if _, err := io.Copy(io.Discard, tcp); err != nil {
		return err
	}
	for {
		if left, err := unacknowledged(tcp); err != nil || left == 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(2 * time.Millisecond):
		}
	}
}
