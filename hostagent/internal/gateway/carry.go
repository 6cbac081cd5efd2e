//go:build linux

package gateway

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/glassbox/glassbox/internal/netpolicy"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	// greetingTimeout is for the rest of a greeting that has begun.
	greetingTimeout = time.Minute
	// unsureWait is how long text that could become an HTTP request is given to.
	unsureWait = 300 * time.Millisecond
	// halfOpenIdle ends a connection that the guest has finished with, and the server is silent on.
	halfOpenIdle = 5 * time.Minute
	copyBytes    = 128 << 10
)

// carry learns what the guest speaks, and takes it from there. upstream is nil
// where only inspected requests may pass.
func (c *connection) carry(ctx context.Context, guest *metered, upstream net.Conn) error {
	in := bufio.NewReader(guest)
	// Outside the web's ports, the server may be the first to speak.
	var early *download
	webPort := c.target.Port == httpPort || c.target.Port == httpsPort
	if upstream != nil && !webPort {
		early = c.startDownload(guest, upstream)
		defer early.abandon()
	}
	protocol, err := sniff(guest, in, upstream == nil || webPort)
	var greeting bytes.Buffer
	if err == nil && protocol == "tls" {
		err = c.readGreeting(ctx, guest, io.TeeReader(in, &greeting))
	}
	replayed := &prefixed{guest, io.MultiReader(&greeting, in)}
	switch {
	case errors.Is(err, io.EOF) && early == nil:
		return nil
	case errors.Is(err, io.EOF):
		protocol = "tcp"
	case err != nil:
		return err
	}

	switch {
	case protocol == "http" && (early == nil || early.abandon()):
		return c.inspect(ctx, replayed, "http", upstream)
	case protocol == "tls" && upstream == nil:
		return c.inspect(ctx, replayed, "https", nil)
	case protocol == "http":
		return netpolicy.Refusal("network", "the server at %v spoke before the request", c.target)
	case protocol != "tls" && early == nil:
		return netpolicy.Refusal("network", "%v carries only HTTP and TLS", c.target)
	}
	c.mu.Lock()
	c.opaque, c.record.Protocol = true, protocol
	c.mu.Unlock()
	if err := c.review(); err != nil {
		return err
	}
	if early == nil {
		early = c.startDownload(guest, upstream)
		defer early.abandon()
	}
	return early.relay(replayed)
}

var (
	requestLine      = regexp.MustCompile(`^[\w-]+ +\S+ +HTTP/`)
	requestLineStart = regexp.MustCompile(`^([\w-]+( +(\S+( +(H(T(TP?)?)?)?)?)?)?)?$`)
)

// sniff returns "tls", "http" or "tcp". If strict, it waits until it is sure.
func sniff(guest net.Conn, in *bufio.Reader, strict bool) (string, error) {
	if _, err := in.Peek(1); err != nil {
		return "", err
	}
	wait := unsureWait
	if strict {
		wait = greetingTimeout
	}
	_ = guest.SetReadDeadline(time.Now().Add(wait))
	defer guest.SetReadDeadline(time.Time{}) //nolint:errcheck // it cannot fail
	for {
		start, _ := in.Peek(in.Buffered())
		line := bytes.TrimLeft(start, "\r\n")
		switch {
		case bytes.HasPrefix(start, []byte{0x16, 3}):
			return "tls", nil
		case requestLine.Match(line):
			return "http", nil
		case !requestLineStart.Match(line) && string(start) != "\x16":
			return "tcp", nil
		case len(start) == in.Size() && bytes.Contains(line, []byte(" /")):
			// A long URL.
			return "http", nil
		}
		if _, err := in.Peek(len(start) + 1); errors.Is(err, bufio.ErrBufferFull) || errors.Is(err, io.EOF) || isTimeout(err) {
			return "tcp", nil
		} else if err != nil {
			return "", err
		}
	}
}

func isTimeout(err error) bool { return err != nil && os.IsTimeout(err) }

// silent lets the TLS library read a greeting without answering it.
type silent struct{ *prefixed }

func (silent) Write(data []byte) (int, error) { return len(data), nil }

// readGreeting checks the name in a ClientHello.
func (c *connection) readGreeting(ctx context.Context, guest net.Conn, in io.Reader) error {
	_ = guest.SetReadDeadline(time.Now().Add(greetingTimeout))
	defer guest.SetReadDeadline(time.Time{}) //nolint:errcheck // it cannot fail
	var hello *tls.ClientHelloInfo
	_ = tls.Server(silent{&prefixed{guest, in}}, &tls.Config{GetConfigForClient: func(said *tls.ClientHelloInfo) (*tls.Config, error) {
		hello = said
		return nil, errors.ErrUnsupported
	}}).HandshakeContext(ctx) // it is meant to stop there
	if hello == nil {
		return netpolicy.Refusal("network", "the TLS greeting to %v could not be read", c.target)
	}
	name, _ := netpolicy.ParseName(hello.ServerName)
	if name = cmp.Or(name, text(hello.ServerName)); name != c.target.Name {
		c.update(func(record *glassboxv1.Connection) { record.ServerName = name })
	}
	return c.checkServerName(name)
}

func (c *connection) checkServerName(name string) error {
	named := netpolicy.Target{Name: name, Port: c.target.Port}
	switch {
	case name == c.target.Name, name == c.target.Host(), name == "" && (c.target.Port != httpsPort || c.gateway.inspects(c.target)):
		return nil
	case c.target.Name != "":
		return netpolicy.Refusal("network", "the TLS greeting names %.300q, on a connection to %s", name, c.target.Name)
	case c.gateway.inspects(c.target) || c.gateway.inspects(named):
		return netpolicy.Refusal("network", "%.300s is inspected, so it must be reached by its name", name)
	}
	if verdict := c.gateway.Policy().Connect(named); !verdict.Allowed {
		return verdict
	}
	return nil
}

// download copies from the server to the guest, unread.
type download struct {
	guest    *metered
	upstream net.Conn
	// lastWords is set once the guest has sent all that it will.
	lastWords, abandoned atomic.Bool
	// err is set once done is closed.
	done chan struct{}
	err  error
}

func (c *connection) startDownload(guest *metered, upstream net.Conn) *download {
	d := &download{guest: guest, upstream: upstream, done: make(chan struct{})}
	go func() {
		defer close(d.done)
		if _, d.err = io.CopyBuffer(struct{ io.Writer }{guest}, d, make([]byte, copyBytes)); d.err == nil {
			_ = guest.CloseWrite() // the guest may have gone
		} else if !d.abandoned.Load() {
			c.cut(fmt.Errorf("the connection broke: %w", d.err))
		}
	}()
	return d
}

func (d *download) Read(into []byte) (int, error) {
	if d.lastWords.Load() && !d.abandoned.Load() {
		_ = d.upstream.SetReadDeadline(time.Now().Add(halfOpenIdle))
	}
	return d.upstream.Read(into)
}

// abandon stops the copy, and reports whether the server had said nothing.
func (d *download) abandon() bool {
	if d.abandoned.Swap(true) {
		return false
	}
	for _, at := range []time.Time{time.Unix(1, 0), {}} {
		_, _ = d.upstream.SetReadDeadline(at), d.guest.SetWriteDeadline(at)
		<-d.done
	}
	return isTimeout(d.err) && d.guest.received.Load() == 0
}

// relay copies the other way, and returns when both ways have ended.
func (d *download) relay(from io.Reader) error {
	if _, err := io.Copy(struct{ io.Writer }{d.upstream}, from); err != nil {
		d.upstream.Close()
		return fmt.Errorf("the connection broke: %w", err)
	}
	d.lastWords.Store(true)
	_, _ = d.upstream.SetReadDeadline(time.Now().Add(halfOpenIdle)), closeWrite(d.upstream) // the copy sees any failure
	<-d.done
	return d.err
}
