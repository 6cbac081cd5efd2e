//go:build linux

package sensor

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glassbox/glassbox/collectors/guestkernel/internal/bpf"
	"github.com/glassbox/glassbox/collectors/guestkernel/internal/ringtest"
	"github.com/glassbox/glassbox/collectors/guestkernel/internal/wire"
)

var aRecord = ringtest.File(bpf.RecordWrite, "/1234567/1234567/1234567/1234567/1234567")

// inMemory returns a sensor whose ring the test fills, in place of the kernel.
func inMemory(t *testing.T) *Sensor {
	freezer, err := os.Create(filepath.Join(t.TempDir(), "cgroup.freeze"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = freezer.Close() })
	control := &bpf.SensorControlBlock{SensorPid: uint32(os.Getpid())}
	return &Sensor{control: control, hooks: []string{"lsm/a"}, ring: &ring{
		data: make([]byte, 2*bpf.RingBytes), freed: new(atomic.Uint64), reserved: new(atomic.Uint64),
		control: control, woken: make(chan struct{}, 1), freezer: freezer,
	}}
}

func (s *Sensor) fill(records []byte) {
	copy(s.ring.data[s.ring.reserved.Load():], records)
	s.ring.reserved.Add(uint64(len(records)))
	s.ring.regulate()
	s.ring.wake()
}

type host struct {
	net.Conn
	served chan error
}

func connect(t *testing.T, s *Sensor, settings wire.Settings) host {
	near, far := net.Pipe()
	h := host{near, make(chan error, 1)}
	go func() { h.served <- s.Serve(t.Context(), far) }()
	h.send(t, wire.Frame{Type: wire.Hello, Value: wire.Version, Payload: settings.Encode()})
	if _, err := wire.Read(h, wire.Welcome); err != nil {
		t.Fatal(err)
	}
	return h
}

func (h host) send(t *testing.T, frame wire.Frame) {
	if err := frame.Write(h); err != nil {
		t.Fatal(err)
	}
}

// drain reads until the guest has nothing more to send, and returns the positions covered.
func (h host) drain(t *testing.T) (from, to int) {
	for first := true; ; first = false {
		_ = h.SetReadDeadline(time.Now().Add(time.Minute))
		frame, err := wire.Read(h, wire.Records)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return from, to
		}
		if err != nil || !first && int(frame.Value) != to {
			t.Fatalf("a frame at %d after %d: %v", frame.Value, to, err)
		}
		if first {
			from = int(frame.Value)
		}
		to = int(frame.Value) + len(frame.Payload)
	}
}

func TestUnacknowledgedRecordsGoToTheNextHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t)
		s.fill(bytes.Repeat(aRecord, 3))
		first := connect(t, s, wire.Settings{})
		first.drain(t)
		first.send(t, wire.Frame{Type: wire.Ack, Value: uint64(len(aRecord))})
		_ = first.Close()
		if err := <-first.served; !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
		if from, to := connect(t, s, wire.Settings{}).drain(t); from != len(aRecord) || to != 3*len(aRecord) {
			t.Errorf("the next host got %d to %d", from, to)
		}
	})
}

func TestTheWorkloadIsFrozenUntilTheHostCatchesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t)
		s.fill(bytes.Repeat(aRecord, bpf.FreezeBytes/len(aRecord)+1))
		h := connect(t, s, wire.Settings{})
		for total, acked := int(s.ring.reserved.Load()), 0; acked < total; {
			from, to := h.drain(t)
			want := map[bool]string{true: "1", false: "10"}[total-acked > thawBytes]
			if written, _ := os.ReadFile(s.ring.freezer.Name()); from != acked || to-from > wire.Window+len(aRecord) || string(written) != want {
				t.Fatalf("after an ack of %d: got %d to %d, and the freezer was told %q", acked, from, to, written)
			}
			acked = to
			h.send(t, wire.Frame{Type: wire.Ack, Value: uint64(acked)})
		}
	})
}

func TestAnUnfinishedRecordHoldsBackThoseAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t)
		records := bytes.Repeat(aRecord, 3)
		records[len(aRecord)+3] |= wire.RingBusy >> 24
		s.fill(records)
		if _, to := connect(t, s, wire.Settings{}).drain(t); to != len(aRecord) {
			t.Errorf("sent up to %d", to)
		}
	})
}

func TestAnAckOfWhatWasNotSentFreesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t)
		h := connect(t, s, wire.Settings{})
		h.send(t, wire.Frame{Type: wire.Ack, Value: 8})
		if err := <-h.served; err == nil || s.ring.freed.Load() != 0 {
			t.Errorf("freed %d: %v", s.ring.freed.Load(), err)
		}
	})
}
