package bus

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"slices"
)

// A message too large for a broker goes in parts: this line, a random id of 16
// bytes, the part's number and the count of parts as u32, then the data.
const (
	partMagic = "glassbox part 1\n"
	partHead  = len(partMagic) + 16 + 4 + 4
	partBytes = 768 << 10
	// maxParts is far more than a seal covers.
	maxParts = 256
	// waitingBytes is how much may pass in a partition between one message's first part and its last.
	waitingBytes = 2 * maxParts * partBytes
	// maxWaiting is far more than the hosts that are amid a large message at one moment.
	maxWaiting = 1024
)

func split(value []byte) (parts [][]byte) {
	if len(value) <= partBytes {
		return [][]byte{value}
	}
	var id [16]byte
	rand.Read(id[:])
	count := (len(value) + partBytes - 1) / partBytes
	for data := range slices.Chunk(value, partBytes) {
		head := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(append([]byte(partMagic), id[:]...), uint32(len(parts))), uint32(count))
		parts = append(parts, append(head, data...))
	}
	return parts
}

var errUnfinished = errors.New("the rest of a message in parts never came; its sender sends it again")

// joiner puts one partition's parts together.
type joiner struct {
	// waiting is by key, under which one message is sent at a time.
	waiting map[string]*unfinished
	passed  int
}

type unfinished struct {
	id     [16]byte
	parts  [][]byte
	offset int64
	// since is joiner.passed at its first part.
	since int
}

// add yields what a message completes, and what it shows will never be complete.
func (j *joiner) add(key string, value []byte, offset int64, yield func(Received)) {
	j.passed += len(key) + len(value)
	j.abandon(func(u *unfinished) bool { return j.passed-u.since > waitingBytes }, yield)
	if !bytes.HasPrefix(value, []byte(partMagic)) || len(value) < partHead {
		yield(Received{Offset: offset, Value: value})
		return
	}
	head := value[len(partMagic):]
	id, number, count := [16]byte(head), binary.BigEndian.Uint32(head[16:]), binary.BigEndian.Uint32(head[20:])
	u := j.waiting[key]
	switch {
	case number >= count || count > maxParts:
		yield(Received{Offset: offset, Value: value, Err: errors.New("it is an impossible part of a message")})
		return
	case number == 0 && (u == nil || u.id != id):
		oldest := j.resumeAt(offset)
		j.abandon(func(other *unfinished) bool {
			return other == u || len(j.waiting) >= maxWaiting && other.offset == oldest
		}, yield)
		u = &unfinished{id: id, offset: offset, since: j.passed}
		j.waiting[key] = u
	case u == nil || u.id != id || int(number) != len(u.parts):
		// A repeat, or the end of a message that was stored before the last commit.
		return
	}
	if u.parts = append(u.parts, value[partHead:]); len(u.parts) == int(count) {
		delete(j.waiting, key)
		yield(Received{Offset: offset, Value: slices.Concat(u.parts...)})
	}
}

func (j *joiner) abandon(hopeless func(*unfinished) bool, yield func(Received)) {
	for key, u := range j.waiting {
		if hopeless(u) {
			delete(j.waiting, key)
			yield(Received{Offset: u.offset, Value: u.parts[0], Err: errUnfinished})
		}
	}
}

// resumeAt is the offset from which all that is unfinished would be read again.
func (j *joiner) resumeAt(next int64) int64 {
	for _, u := range j.waiting {
		next = min(next, u.offset)
	}
	return next
}
