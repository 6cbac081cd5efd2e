//go:build linux

package sensor

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/collectors/guestkernel/internal/bpf"
	"github.com/glassbox/glassbox/collectors/guestkernel/internal/wire"
)

const (
	// Waking PID 1 costs as much as a hundred records. While they keep coming,
	// they wait for batchDelay, or until there are batchBytes.
	batchDelay     = 250 * time.Millisecond
	batchBytes     = wire.Window / 2
	heartbeatEvery = 5 * time.Second
)

// Serve sends records to one host, starting with those that no host has
// acknowledged, until the connection breaks or ctx ends. It then interrupts its
// own reads and writes by closing conn, which should be an io.Closer.
func (s *Sensor) Serve(ctx context.Context, conn io.ReadWriter) error {
	s.serving.Lock()
	defer s.serving.Unlock()
	c := &connection{Sensor: s, in: bufio.NewReader(conn), out: conn}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := c.greet(); err != nil {
			return err
		}
		group.Go(func() error { return c.send(ctx) })
		return c.listen()
	})
	<-ctx.Done()
	if closer, ok := conn.(io.Closer); ok {
		_ = closer.Close()
	}
	_ = group.Wait()
	return context.Cause(ctx)
}

type connection struct {
	*Sensor
	in  io.Reader
	out io.Writer
	// sent is the position up to which records have been, or are being, written.
	sent     atomic.Uint64
	flushDue atomic.Bool
}

func (c *connection) greet() error {
	hello, err := wire.Read(c.in, wire.Hello)
	if err != nil {
		return err
	}
	welcome := wire.Frame{Type: wire.Welcome, Value: wire.Version}
	if hello.Value != wire.Version {
		return errors.Join(fmt.Errorf("the host speaks version %d, not %d", hello.Value, wire.Version), welcome.Write(c.out))
	}
	settings, err := wire.DecodeSettings(hello.Payload)
	if err != nil {
		return err
	}
	c.apply(settings)
	c.sent.Store(c.ring.freed.Load())
	welcome.Payload = append(binary.LittleEndian.AppendUint64(nil, c.sent.Load()), strings.Join(c.hooks, "\n")...)
	return welcome.Write(c.out)
}

func (s *Sensor) apply(settings wire.Settings) {
	// Built apart, so that a workload already running never meets an empty filter.
	var filter [bpf.FilterBits / 8]uint8
	for _, bit := range settings.FilterBits {
		filter[bit/8] |= 1 << (bit % 8)
	}
	s.control.Filter = filter
	atomic.StoreUint32(&s.control.AllReads, flag(settings.AllReads))
	atomic.StoreUint32(&s.control.AllowNamespaces, flag(settings.AllowNamespaces))
}

func flag(set bool) uint32 {
	if set {
		return 1
	}
	return 0
}

func (c *connection) listen() error {
	for {
		frame, err := wire.Read(c.in, wire.Ack, wire.Flush, wire.Hello)
		switch {
		case err != nil:
			return err
		case frame.Type == wire.Hello:
			settings, err := wire.DecodeSettings(frame.Payload)
			if err != nil {
				return err
			}
			c.apply(settings)
		case frame.Type == wire.Flush:
			atomic.StoreUint64(&c.control.Flush, frame.Value)
			c.flushDue.Store(true)
			c.ring.wake()
		case frame.Value < c.ring.freed.Load() || frame.Value > c.sent.Load():
			return fmt.Errorf("the host acknowledged position %d, but %d were sent", frame.Value, c.sent.Load())
		default:
			before := c.ring.freed.Load()
			c.ring.free(frame.Value)
			// Unless the window was full, a wake-up would only break up a batch. This
			// is judged after freeing, since the sender may have just filled it.
			if c.sent.Load()-before >= wire.Window {
				c.ring.wake()
			}
		}
	}
}

func (c *connection) send(ctx context.Context) error {
	timer := time.NewTimer(heartbeatEvery)
	defer timer.Stop()
	lastBeat := time.Now()
	// A host has just connected because it is about to start something.
	busy := true
	for {
		// Behind a closed window more heartbeats would only fill the ring.
		if c.flushDue.Swap(false) || time.Since(lastBeat) >= heartbeatEvery && !c.windowFull() {
			lastBeat = time.Now()
			if err := c.heartbeat(); errors.Is(err, unix.ENOBUFS) {
				c.flushDue.Store(true)
			} else if err != nil {
				return fmt.Errorf("make a heartbeat: %w", err)
			}
		}
		sent, err := c.sendRecords()
		if err := errors.Join(err, c.ring.err()); err != nil {
			return err
		}
		busy = busy || sent > idleBytes
		timer.Reset(c.plan(busy, lastBeat))
		busy = false
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
		case <-c.ring.woken:
		}
	}
}

// idleBytes is one heartbeat in the ring.
var idleBytes = wire.RingHeaderBytes + binary.Size(bpf.SensorHeartbeatRecord{})

// plan tells the kernel when to wake the sender, and returns the longest sleep.
func (c *connection) plan(busy bool, lastBeat time.Time) time.Duration {
	sent := c.sent.Load()
	if c.windowFull() {
		c.ring.wakeAt(^uint64(0))
		return heartbeatEvery
	}
	if !busy {
		c.ring.wakeAt(sent)
		// A record may have come, or be under way, that did not see the request.
		if c.ring.reserved.Load() == sent {
			return heartbeatEvery - time.Since(lastBeat)
		}
	}
	c.ring.wakeAt(sent + batchBytes)
	return batchDelay
}

func (c *connection) room() int { return wire.Window - int(c.sent.Load()-c.ring.freed.Load()) }

func (c *connection) windowFull() bool { return c.room() <= 0 }

// sendRecords sends what the window has room for, and returns how many bytes.
func (c *connection) sendRecords() (int, error) {
	total := 0
	// One frame takes all that is there, unless the next record is huge. Going on
	// until the ring is empty would chase a busy workload in tiny frames.
	for end := c.ring.reserved.Load(); c.sent.Load() < end && !c.windowFull(); {
		position := c.sent.Load()
		records := c.ring.records(position, c.room())
		if len(records) == 0 {
			break
		}
		c.sent.Add(uint64(len(records)))
		total += len(records)
		if err := (wire.Frame{Type: wire.Records, Value: position, Payload: records}).Write(c.out); err != nil {
			return 0, err
		}
	}
	return total, nil
}
