package store

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
)

const runBytes = 256 << 10

// run is some whole frames of the details file, as they were read.
type run struct {
	offset int64
	// first is the number of the first frame's event.
	first uint64
	bytes []byte
	// bounds holds where each frame starts in bytes, and where the last ends.
	bounds []int
}

func (r *run) frames(yield func(seq uint64, frame []byte) bool) {
	for i := 0; i+1 < len(r.bounds); i++ {
		if !yield(r.first+uint64(i), r.bytes[r.bounds[i]:r.bounds[i+1]]) {
			return
		}
	}
}

// eachRun passes all the frames before end to use, a run at a time.
func (s *Seals) eachRun(details file, end chain.Position, use func(*run) error) error {
	frames, r := wire.NewFrames(details.between(0, end.Details)), run{bounds: []int{0}}
	for seq := range end.Count {
		state, body, err := frames.Detail()
		if isIOError(err) {
			return err
		}
		if err != nil {
			return damaged(s.dir, fmt.Errorf("the detail of event %d: %w", seq, err))
		}
		r.bytes = append(wire.AppendDetailPrefix(r.bytes, state, len(body)), body...)
		if r.bounds = append(r.bounds, len(r.bytes)); len(r.bytes) < runBytes && seq+1 < end.Count {
			continue
		}
		if err := use(&r); err != nil {
			return err
		}
		r = run{offset: r.offset + int64(len(r.bytes)), first: seq + 1, bytes: r.bytes[:0], bounds: r.bounds[:1]}
	}
	return nil
}

// CopyDetails writes the framed details before end, without the space that
// erased ones still take up.
func (s *Seals) CopyDetails(w io.Writer, end chain.Position) error {
	details, err := openFile(s.dir, detailsFile, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer details.close()
	var again, out []byte
	return s.eachRun(details, end, func(r *run) error {
		// A state changes before its body does, so a body is whole if its state
		// still says "present" after it was read.
		again = slices.Grow(again[:0], len(r.bytes))[:len(r.bytes)]
		if _, err := details.os.ReadAt(again, details.base()+r.offset); err != nil {
			return err
		}
		out = out[:0]
		for seq, frame := range r.frames {
			if state := record.DetailState(again[r.bounds[seq-r.first]]); state == record.Present {
				out = append(out, frame...)
			} else {
				out = wire.AppendDetailPrefix(out, state, 0)
			}
		}
		_, err := w.Write(out)
		return err
	})
}

// Destroy durably erases the sealed details that doomed picks. Every state is on
// disk before any body is zeroed, so however the writes are torn, each frame
// reads as whole or as erased. It writes even what looks done, since a failed
// fsync may have left that in memory only.
func (s *Seals) Destroy(disk durable.Disk, doomed func(seq uint64) bool) error {
	details, err := openFile(s.dir, detailsFile, os.O_RDWR)
	if err != nil {
		return err
	}
	defer details.close()
	for _, change := range []func(frame []byte){
		func(frame []byte) { frame[0] = byte(record.Erased) },
		func(frame []byte) { clear(frame[wire.DetailPrefix:]) },
	} {
		err := s.eachRun(details, s.Last.At, func(r *run) error {
			from, to := len(r.bytes), 0
			for seq, frame := range r.frames {
				if doomed(seq) {
					change(frame)
					from, to = min(from, r.bounds[seq-r.first]), r.bounds[seq-r.first+1]
				}
			}
			if to == 0 {
				return nil
			}
			return disk.WriteAt(details.os, r.bytes[from:to], details.base()+r.offset+int64(from))
		})
		if err == nil {
			err = disk.Sync(details.os)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
