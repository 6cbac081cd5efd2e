//go:build linux

package firecracker

import (
	"encoding/binary"
	"io"
)

const (
	lengthBytes = 4
	// maxFrame is the most that Firecracker passes on.
	maxFrame = 65562
)

// fromTap puts each frame on stream after its length, until either is closed.
func fromTap(stream io.Writer, tap io.Reader) {
	buffer := make([]byte, lengthBytes+maxFrame)
	for {
		size, err := tap.Read(buffer[lengthBytes:])
		if err != nil {
			return
		}
		binary.BigEndian.PutUint32(buffer, uint32(size))
		if _, err := stream.Write(buffer[:lengthBytes+size]); err != nil {
			return
		}
	}
}

// toTap does the reverse, until stream ends or stops making sense.
func toTap(tap io.Writer, stream io.Reader) {
	buffer := make([]byte, maxFrame)
	for {
		if _, err := io.ReadFull(stream, buffer[:lengthBytes]); err != nil {
			return
		}
		size := binary.BigEndian.Uint32(buffer)
		if size > maxFrame {
			return
		}
		if _, err := io.ReadFull(stream, buffer[:size]); err != nil {
			return
		}
		_, _ = tap.Write(buffer[:size]) // as on a wire, a frame that finds no room is lost
	}
}
