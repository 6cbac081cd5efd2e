// Package ringtest lays out records as the kernel's ring does, for tests.
package ringtest

import (
	"encoding/binary"

	"github.com/glassbox/glassbox/collectors/guestkernel/internal/bpf"
	"github.com/glassbox/glassbox/collectors/guestkernel/internal/wire"
)

// Record returns one record: a struct of record.h, then text.
func Record(fixed any, text string) []byte {
	out := binary.LittleEndian.AppendUint64(nil, uint64(binary.Size(fixed)+len(text)))
	out, _ = binary.Append(out, binary.LittleEndian, fixed)
	out = append(out, text...)
	return append(out, make([]byte, wire.RingBytes(binary.LittleEndian.Uint32(out))-len(out))...)
}

// Head starts a record of process 2, whose PID is 7.
func Head(recordType, via uint16) bpf.SensorHead {
	return bpf.SensorHead{Time: 1e18, Process: 2, Pid: 7, Uid: 1000, Command: 1, Type: recordType, Via: via}
}

// File returns a record about one path.
func File(recordType uint16, path string) []byte {
	return Record(bpf.SensorFileRecord{Head: Head(recordType, 0), File: bpf.SensorName{PathLen: uint16(len(path))}}, path)
}

// Heartbeat returns beat as a record.
func Heartbeat(beat bpf.SensorHeartbeatRecord) []byte {
	beat.Head.Type = bpf.RecordHeartbeat
	return Record(beat, "")
}
