package guestclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/glassbox/glassbox/internal/guestwire"
	guestv1 "github.com/glassbox/glassbox/proto/glassbox/guest/v1"
)

// ErrReset is a connection that the server in the guest dropped.
var ErrReset = errors.New("the server in the session reset the connection")

// Socket is a TCP connection to a server in the guest. One goroutine may read
// while another writes.
type Socket struct {
	stream                *stream
	unread                []byte
	readEnded, writeEnded atomic.Bool
	wait                  func() error
}

// Dial connects to a port on the workload's loopback, or returns a *Refusal.
// The Socket is closed when ctx ends, and ctx must end.
func (c *Client) Dial(ctx context.Context, port uint16) (*Socket, error) {
	s, err := c.open(ctx, &guestv1.WorkRequest{Request: &guestv1.WorkRequest_Dial{Dial: uint32(port)}})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, s.close)
	if err := s.status(); err != nil {
		return nil, err
	}
	socket := &Socket{stream: s}
	socket.wait = sync.OnceValue(socket.awaitClose)
	return socket, nil
}

// Read returns io.EOF once the server has closed its half.
func (s *Socket) Read(into []byte) (int, error) {
	if len(s.unread) == 0 && !s.readEnded.Load() {
		var message guestv1.ExecInput
		switch err := s.stream.receive(&message); {
		case errors.Is(err, io.ErrUnexpectedEOF):
			return 0, ErrReset
		case err != nil:
			return 0, err
		case message.GetEnd() == (len(message.GetData()) > 0):
			return 0, fmt.Errorf("%w: a piece of a connection must be either data or its end", ErrGarbage)
		}
		s.unread = message.GetData()
		s.readEnded.Store(message.GetEnd())
	}
	if len(s.unread) == 0 {
		return 0, io.EOF
	}
	count := copy(into, s.unread)
	s.unread = s.unread[count:]
	return count, nil
}

// Write blocks while the server is not reading.
func (s *Socket) Write(data []byte) (written int, err error) {
	for chunk := range slices.Chunk(data, guestwire.ChunkBytes) {
		if err := s.stream.Send(&guestv1.ExecInput{Data: chunk}); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}

// CloseWrite gives the server the end of its input.
func (s *Socket) CloseWrite() error {
	s.writeEnded.Store(true)
	return s.stream.Send(&guestv1.ExecInput{End: true})
}

// Ended reports whether both halves are closed.
func (s *Socket) Ended() bool { return s.readEnded.Load() && s.writeEnded.Load() }

// Wait is for after Read has returned io.EOF. It returns when the server has
// been given all its input, or takes no more.
func (s *Socket) Wait() error { return s.wait() }

func (s *Socket) awaitClose() error {
	switch err := s.stream.receive(&guestv1.ExecInput{}); {
	case err == nil:
		return fmt.Errorf("%w: more of a connection after its end", ErrGarbage)
	case !errors.Is(err, io.ErrUnexpectedEOF):
		return err
	case !s.writeEnded.Load():
		return ErrReset
	}
	return nil
}
