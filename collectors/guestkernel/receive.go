package guestkernel

import (
	"fmt"

	"github.com/glassbox/glassbox/collectors/guestkernel/internal/bpf"
	"github.com/glassbox/glassbox/collectors/guestkernel/internal/decode"
	"github.com/glassbox/glassbox/collectors/guestkernel/internal/wire"
	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	// An acknowledgement costs an fsync here and a wake-up in the guest, so it
	// waits until it frees a good part of the window.
	ackBytes = wire.Window / 2
	// maxBatch bounds what a huge frame of tiny records takes in memory.
	maxBatch = 4096
)

func (c *Collector) receive() error {
	for {
		frame, err := c.read(wire.Records)
		if err != nil {
			return err
		}
		// Only this goroutine writes received.
		if frame.Value != c.received {
			return fmt.Errorf("%w: records from position %d, where %d was due", ErrGarbage, frame.Value, c.received)
		}
		if err := c.deliver(c.fresh(frame)); err != nil {
			return err
		}
		c.mu.Lock()
		c.received += uint64(len(frame.Payload))
		due := c.received-c.acked >= ackBytes
		c.mu.Unlock()
		if due {
			notify(c.wantAck)
		}
	}
}

func (c *Collector) deliver(payload []byte) error {
	var batch []event.Observation
	for len(payload) > 0 {
		record, rest, garbage := decode.Next(payload)
		payload = rest
		if record.Observation.Detail != nil && c.wanted(record.Observation) {
			batch = append(batch, record.Observation)
		}
		if record.Flow != nil {
			c.owners.add(record.Flow)
		}
		if garbage == nil && record.Heartbeat == nil && len(batch) < maxBatch && len(payload) > 0 {
			continue
		}
		if err := c.record(batch); err != nil {
			return err
		}
		batch = nil
		if garbage != nil {
			return fmt.Errorf("%w: %w", ErrGarbage, garbage)
		}
		c.watchdog.heard()
		if record.Heartbeat != nil {
			if err := c.heartbeat(record.Heartbeat); err != nil {
				return err
			}
		}
	}
	return nil
}

// wanted marks sensitive reads, and drops those that only passed the guest's filter.
func (c *Collector) wanted(o event.Observation) bool {
	if o.Kind != event.FileRead {
		return true
	}
	read, policy := o.Detail.GetFile(), c.reads.Load()
	read.Sensitive = policy.sensitive.Covers(read.GetFile().GetPath(), o.Detail.GetProcess().GetPid())
	// A path that was cut may lie in a sensitive folder.
	return read.Sensitive || policy.all || read.GetFile().GetPathCut()
}

func (c *Collector) record(batch []event.Observation) error {
	if len(batch) == 0 {
		return nil
	}
	if err := c.watchdog.excusing(func() error { return c.sink.Record(batch) }); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records += uint64(len(batch))
	c.drained = false
	return nil
}

func (c *Collector) heartbeat(beat *bpf.SensorHeartbeatRecord) error {
	c.mu.Lock()
	refused := beat.Refused - min(c.refused, beat.Refused)
	c.refused, c.lost, c.stalls = c.refused+refused, beat.Lost, beat.Stalls
	c.mu.Unlock()

	if refused > 0 {
		if err := c.record([]event.Observation{refusals(refused, beat)}); err != nil {
			return err
		}
	}
	if beat.Lost > 0 {
		if err := c.sink.Record([]event.Observation{gap(beat)}); err != nil {
			return err
		}
		return fmt.Errorf("%w: %d", ErrLost, beat.Lost)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if answer := beat.Flush - c.flushBase; c.answers < answer && answer <= c.requests {
		c.answers, c.drained = answer, true
		close(c.answered)
		c.answered = make(chan struct{})
	}
	return nil
}

// refusals stands for actions that failed because their records had no room.
func refusals(count uint64, beat *bpf.SensorHeartbeatRecord) event.Observation {
	return event.Observation{Kind: event.Guard, Outcome: event.Denied, Detail: &glassboxv1.Detail{
		GuestTimeUnixNano: int64(beat.Head.Time),
		Body: &glassboxv1.Detail_Guarded{Guarded: &glassboxv1.GuardedAction{
			Action: "backlog", Target: fmt.Appendf(nil, "%d actions that there was no room to record", count),
		}},
	}}
}

func gap(beat *bpf.SensorHeartbeatRecord) event.Observation {
	return event.Observation{Kind: event.Gap, Outcome: event.Failure, Detail: &glassboxv1.Detail{
		GuestTimeUnixNano: int64(beat.Head.Time),
		Body: &glassboxv1.Detail_Gap{Gap: &glassboxv1.Gap{
			Reason: "records_lost", Lost: beat.Lost, Message: "the guest's kernel could neither record nor refuse these actions",
		}},
	}}
}
