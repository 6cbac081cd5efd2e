// Package guestclient is the host's end of the control and work channels. It
// believes nothing: each message from the guest is bounded and checked, and
// each wait ends with its context.
package guestclient

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/guestwire"
	guestv1 "github.com/glassbox/glassbox/proto/glassbox/guest/v1"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// ErrGarbage is a guest breaking the protocol, which an honest one never does.
var ErrGarbage = errors.New("the guest sent garbage")

// Refusal is the guest's own account of why it could not do something.
type Refusal struct {
	Errno syscall.Errno
	// Message is the guest's, and so hostile.
	Message string
	// Outside means that the path left the folders that the request allowed.
	Outside bool
}

func (r *Refusal) Error() string { return r.Message }
func (r *Refusal) Unwrap() error { return r.Errno }

func refusal(status *guestv1.Status) error {
	const maxMessage = 8192
	if status.GetErrno() == 0 {
		return nil
	}
	message := status.GetMessage()
	return &Refusal{syscall.Errno(status.GetErrno()), string(message[:min(len(message), maxMessage)]), status.GetOutside()}
}

// Client talks to one guest.
type Client struct {
	controlling sync.Mutex
	control     *stream
	work        *yamux.Session
}

// New sends nothing until it is asked to.
func New(control, work net.Conn) (*Client, error) {
	config := guestwire.Multiplexing()
	// Bounds both our unanswered requests and the streams a guest can make us hold.
	config.AcceptBacklog = 64
	// Resets a stream that we gave up on while the guest is still writing.
	config.StreamCloseTimeout = time.Second
	streams, err := yamux.Client(&noPings{Conn: work}, config)
	if err != nil {
		return nil, err
	}
	return &Client{control: newStream(control), work: streams}, nil
}

// Close ends every call.
func (c *Client) Close() {
	c.control.raw.Close()
	c.work.Close()
}

// Ping returns once a guest that is booting is ready for work.
func (c *Client) Ping(ctx context.Context) error {
	return c.ask(ctx, &guestv1.ControlRequest{Request: &guestv1.ControlRequest_Ping{Ping: &guestv1.Nothing{}}})
}

// Begin gives a fresh clone its own clock, randomness, limits and authorities.
// Leave the CPU limit at zero where the host enforces it.
func (c *Client) Begin(ctx context.Context, limits *glassboxv1.Limits, authorities []byte) error {
	entropy := make([]byte, 64)
	rand.Read(entropy)
	return c.ask(ctx, &guestv1.ControlRequest{Request: &guestv1.ControlRequest_Begin{Begin: &guestv1.Begin{
		UnixNano: time.Now().UnixNano(), Entropy: entropy,
		MemoryBytes: limits.GetMemoryBytes(), DiskBytes: limits.GetDiskBytes(), Processes: limits.GetProcesses(),
		CpuMillis: limits.GetCpuMillis(), Authorities: authorities,
	}}})
}

// End kills the whole workload.
func (c *Client) End(ctx context.Context) error {
	return c.ask(ctx, &guestv1.ControlRequest{Request: &guestv1.ControlRequest_End{End: &guestv1.Nothing{}}})
}

// Freeze has the guest write its whole disk out, and write to it no more.
func (c *Client) Freeze(ctx context.Context) error {
	return c.ask(ctx, &guestv1.ControlRequest{Request: &guestv1.ControlRequest_Freeze{Freeze: &guestv1.Nothing{}}})
}

// Throttled is how long the guest's own CPU cap has held the workload back.
func (c *Client) Throttled(ctx context.Context) (time.Duration, error) {
	var reply guestv1.ControlReply
	err := c.exchange(ctx, &guestv1.ControlRequest{Request: &guestv1.ControlRequest_Throttling{Throttling: &guestv1.Nothing{}}}, &reply)
	return time.Duration(reply.GetThrottledMicros()) * time.Microsecond, err
}

func (c *Client) ask(ctx context.Context, request *guestv1.ControlRequest) error {
	return c.exchange(ctx, request, &guestv1.ControlReply{})
}

func (c *Client) exchange(ctx context.Context, request *guestv1.ControlRequest, reply *guestv1.ControlReply) error {
	c.controlling.Lock()
	defer c.controlling.Unlock()
	defer context.AfterFunc(ctx, c.control.interrupt)()
	request.Version = guestwire.Version
	if err := c.control.roundTrip(request, reply); err != nil {
		return err
	}
	if reply.GetError() != "" {
		return fmt.Errorf("the guest answered %.1000q", reply.GetError())
	}
	return nil
}

// stream is one conversation with the guest.
type stream struct {
	*guestwire.Conn
	raw  net.Conn
	stop func() bool
}

func newStream(raw net.Conn) *stream {
	return &stream{Conn: guestwire.NewConn(raw, guestwire.MaxFromGuest), raw: raw}
}

// open starts a conversation that lasts until ctx ends or close is called.
func (c *Client) open(ctx context.Context, request *guestv1.WorkRequest) (*stream, error) {
	// The multiplexer's writes heed no deadline, so a guest that has stopped
	// reading holds this goroutine until Close, and not the caller.
	type opening struct {
		stream *stream
		err    error
	}
	opened := make(chan opening)
	go func() {
		s, err := c.begin(ctx, request)
		select {
		case opened <- opening{s, err}:
		case <-ctx.Done():
			if err == nil {
				s.close()
			}
		}
	}()
	select {
	case o := <-opened:
		return o.stream, o.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (c *Client) begin(ctx context.Context, request *guestv1.WorkRequest) (*stream, error) {
	raw, err := c.work.Open()
	if err != nil {
		return nil, err
	}
	s := newStream(raw)
	s.stop = context.AfterFunc(ctx, s.interrupt)
	if err := s.Send(request); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *stream) interrupt() { _ = s.raw.SetDeadline(time.Unix(1, 0)) }

func (s *stream) close() {
	s.stop()
	s.interrupt()
	go s.raw.Close() // a write too, as in open
}

func (s *stream) roundTrip(request, reply proto.Message) error {
	if err := s.Send(request); err != nil {
		return err
	}
	return s.receive(reply)
}

func (s *stream) receive(message proto.Message) error {
	err := s.Receive(message)
	if tooLarge := (*protodelim.SizeTooLargeError)(nil); errors.Is(err, proto.Error) || errors.As(err, &tooLarge) {
		return fmt.Errorf("%w: %w", ErrGarbage, err)
	}
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (s *stream) status() error {
	var status guestv1.Status
	if err := s.receive(&status); err != nil {
		return err
	}
	return refusal(&status)
}
