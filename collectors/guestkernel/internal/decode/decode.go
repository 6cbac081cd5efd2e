// Package decode turns the sensor's raw records into observations. It does no
// I/O and trusts no byte: whatever it is given, it yields only kinds that belong
// to the guest's kernel, in memory proportional to its input, or an error.
package decode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unsafe"

	"github.com/glassbox/glassbox/collectors/guestkernel/internal/bpf"
	"github.com/glassbox/glassbox/collectors/guestkernel/internal/wire"
	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Record is an observation, a heartbeat or a flow.
type Record struct {
	Observation event.Observation
	Heartbeat   *bpf.SensorHeartbeatRecord
	Flow        *Flow
}

// Flow says which process a socket's packets come from.
type Flow struct {
	// Key is laid out as flow.h says.
	Key     uint64
	Process *glassboxv1.Process
}

var errShort = errors.New("shorter than it claims")

// Next decodes the first record of a Records payload and returns the rest. The
// record refers to payload's memory, and is zero if the kernel abandoned it.
func Next(payload []byte) (Record, []byte, error) {
	if len(payload) < wire.RingHeaderBytes {
		return Record{}, nil, fmt.Errorf("a record is %w", errShort)
	}
	length := binary.LittleEndian.Uint32(payload)
	size := wire.RingBytes(length)
	if length&wire.RingBusy != 0 || size > len(payload) {
		return Record{}, nil, fmt.Errorf("a record is %w", errShort)
	}
	if length&wire.RingDiscarded != 0 {
		return Record{}, payload[size:], nil
	}
	record, err := parse(payload[wire.RingHeaderBytes:][:length])
	return record, payload[size:], err
}

func parse(raw []byte) (Record, error) {
	in := &input{rest: raw}
	head := take[bpf.SensorHead](&input{rest: raw})
	o := event.Observation{Outcome: event.Attempt, Detail: &glassboxv1.Detail{
		Process:           &glassboxv1.Process{Id: head.Process, Pid: head.Pid, Uid: head.Uid, Command: head.Command},
		GuestTimeUnixNano: int64(head.Time),
	}}
	var record Record
	switch head.Type {
	case bpf.RecordHeartbeat:
		record.Heartbeat = new(take[bpf.SensorHeartbeatRecord](in))
	case bpf.RecordFlow:
		record.Flow = &Flow{take[bpf.SensorValueRecord](in).Value, o.Detail.GetProcess()}
	case bpf.RecordFork:
		fork(in, &o)
	case bpf.RecordExec:
		exec(in, &o)
	case bpf.RecordExit:
		exit(in, &o)
	case bpf.RecordConnect, bpf.RecordListen:
		socket(in, &o)
	case bpf.RecordGuard:
		guard(in, &o)
	case bpf.RecordLimit:
		limit(in, &o)
	default:
		file(in, &o)
	}
	if len(in.rest) > 0 {
		in.fail(errors.New("longer than it claims"))
	}
	if record.Heartbeat == nil && head.Process == 0 {
		in.fail(errors.New("of no process"))
	}
	if record.Heartbeat == nil && record.Flow == nil {
		record.Observation = o
	}
	if in.err != nil {
		return Record{}, fmt.Errorf("a record of type %d is %w", head.Type, in.err)
	}
	return record, nil
}

// input is what is left of a record. After its first error it yields zeroes.
type input struct {
	rest []byte
	err  error
}

func (in *input) fail(err error) {
	if in.err == nil {
		in.rest, in.err = nil, err
	}
}

func (in *input) bytes(n uint64) []byte {
	if n > uint64(len(in.rest)) {
		in.fail(errShort)
		return nil
	}
	taken := in.rest[:n:n]
	in.rest = in.rest[n:]
	return taken
}

// take copies out a struct of record.h. These hold only integers, so any bytes
// are a valid value; encoding/binary would take most of the decoder's time.
func take[T any](in *input) (value T) {
	size := unsafe.Sizeof(value)
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&value)), size), in.bytes(uint64(size)))
	return value
}

// lookup gives the name of one of record.h's constants.
func lookup[K uint16 | uint32](in *input, names map[K]string, key K, what string) string {
	name, known := names[key]
	if !known {
		in.fail(fmt.Errorf("of an unknown %s, %d", what, key))
	}
	return name
}

var vias = map[uint16]string{
	bpf.ViaNone: "", bpf.ViaMmap: "mmap", bpf.ViaExchange: "exchange", bpf.ViaMkdir: "mkdir", bpf.ViaRmdir: "rmdir",
	bpf.ViaSymlink: "symlink", bpf.ViaTmpfile: "tmpfile", bpf.ViaSendto: "sendto",
}
