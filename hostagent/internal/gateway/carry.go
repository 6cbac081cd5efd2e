//go:build linux

package gateway

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/glassbox/glassbox/internal/netpolicy"
)

const (
	// halfOpenIdle ends a connection that the guest has finished with, and the server is silent on.
	halfOpenIdle = 5 * time.Minute
	copyBytes    = 128 << 10
)

// carry learns what the guest speaks, and takes it from there. upstream is nil
// where only inspected requests may pass.
func (c *connection) carry(ctx context.Context, guest *metered, upstream net.Conn) error {
	in := bufio.NewReaderSize(guest, sniffBytes)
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

	if protocol == "http" && early != nil && bytes.HasPrefix(peeked(in), []byte("PRI * ")) {
		// HTTP/2 without TLS, whose servers speak first.
		protocol = "tcp"
	} else if protocol == "tcp" {
		replayed.reader = &noRequest{from: replayed.reader}
	}
	switch inspected := protocol == "http" || protocol == "tls" && (upstream == nil || c.gateway.inspects(c.target)); {
	case inspected && early != nil && !early.abandon():
		return netpolicy.Refusal("network", "the server at %v spoke before the request", c.target)
	case inspected:
		return c.inspect(ctx, replayed, map[string]string{"http": "http", "tls": "https"}[protocol], upstream)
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
