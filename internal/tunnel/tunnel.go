// Package tunnel carries one TCP connection over a WebSocket, for the server
// and its clients alike. Binary messages are the bytes, and the text message
// "end" closes the sender's half. A reader sees io.EOF only after that message,
// so a connection that was cut never passes for one that ended.
package tunnel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

// Subprotocol is what a browser offers beside its key.
const Subprotocol = "glassbox"

const endMessage = "end"

var errProtocol = errors.New(`a tunnel takes binary messages, then the text "end", then nothing`)

// Conn is either end of a tunnel. A write that passes its deadline ends it.
type Conn struct {
	// Conn does the writing. Reads go through a pipe, whose deadlines do no harm.
	net.Conn
	socket   *websocket.Conn
	incoming net.Conn
	ended    atomic.Bool
	// done is closed once err says why the WebSocket is gone.
	done chan struct{}
	err  error
}

// New takes over a WebSocket. Close or Finish must be called.
func New(socket *websocket.Conn) *Conn {
	incoming, feed := net.Pipe()
	c := &Conn{
		Conn: websocket.NetConn(context.Background(), socket, websocket.MessageBinary), socket: socket, incoming: incoming, done: make(chan struct{}),
	}
	go func() {
		defer close(c.done)
		defer feed.Close()
		c.err = c.receive(feed)
	}()
	return c
}

func (c *Conn) receive(feed io.WriteCloser) error {
	for chunk := make([]byte, 32<<10); ; {
		kind, message, err := c.socket.Reader(context.Background())
		switch {
		case err != nil:
			return err
		case c.ended.Load():
			return errProtocol
		case kind == websocket.MessageBinary:
			_, err = io.CopyBuffer(feed, message, chunk)
		default:
			if text, _ := io.ReadAll(io.LimitReader(message, int64(len(endMessage)+1))); string(text) != endMessage {
				return errProtocol
			}
			c.ended.Store(true)
			err = feed.Close()
		}
		if err != nil {
			return err
		}
	}
}

func (c *Conn) Read(into []byte) (int, error) {
	count, err := c.incoming.Read(into)
	switch {
	case errors.Is(err, io.ErrClosedPipe):
		err = net.ErrClosed
	case errors.Is(err, io.EOF) && !c.ended.Load():
		err = c.cut()
	}
	return count, err
}

// cut words the WebSocket's end. It wraps nothing, since that may be an io.EOF.
func (c *Conn) cut() error {
	<-c.done
	if closed, ok := errors.AsType[websocket.CloseError](c.err); ok && closed.Reason != "" {
		return errors.New(closed.Reason)
	}
	return fmt.Errorf("the tunnel broke: %s", c.err.Error())
}

// CloseWrite closes this end's half. Reading goes on.
func (c *Conn) CloseWrite() error {
	return c.socket.Write(context.Background(), websocket.MessageText, []byte(endMessage))
}

// Wait returns when the other end has gone: nil if it left in good order.
func (c *Conn) Wait() error {
	if <-c.done; websocket.CloseStatus(c.err) == websocket.StatusNormalClosure {
		return nil
	}
	return c.cut()
}

// SetReadDeadline implements net.Conn.
func (c *Conn) SetReadDeadline(at time.Time) error {
	_ = c.incoming.SetReadDeadline(at) // after the end, no read waits
	return nil
}

// SetDeadline implements net.Conn.
func (c *Conn) SetDeadline(at time.Time) error {
	return errors.Join(c.SetReadDeadline(at), c.SetWriteDeadline(at))
}

// Close hangs up at once.
func (c *Conn) Close() error {
	c.incoming.Close()
	_ = c.socket.CloseNow() // the other end may have been first
	c.Conn.Close()
	<-c.done
	return nil
}

// Finish is Close after telling the other end why: failure is nil if all went well.
func (c *Conn) Finish(failure error) {
	c.incoming.Close()
	status, reason := websocket.StatusNormalClosure, ""
	if failure != nil {
		status, reason = websocket.StatusInternalError, failure.Error()
	}
	_ = c.socket.Close(status, reason) // the other end may have gone
	c.Close()
}
