//go:build linux

package sparse

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// PageBytes is the unit of memory, and PieceBytes the most that Each shows at once.
const (
	PageBytes  = 4096
	PieceBytes = 256 * PageBytes
)

// Each shows a file's data in order. The bytes are valid only during the call.
func Each(file *os.File, show func(offset int64, data []byte) error) error {
	piece := make([]byte, PieceBytes)
	for extent, err := range extents(file) {
		if err != nil {
			return err
		}
		for at := extent.start; at < extent.end; at += PieceBytes {
			data := piece[:min(PieceBytes, extent.end-at)]
			if _, err := file.ReadAt(data, at); err != nil {
				return err
			}
			if err := show(at, data); err != nil {
				return err
			}
		}
	}
	return nil
}

// Runs shows each stretch of data whose pages are wanted.
func Runs(offset int64, data []byte, wanted func(offset int64, page []byte) bool, show func(offset int64, data []byte) error) error {
	for start, at := 0, 0; start < len(data); at += PageBytes {
		if at < len(data) && wanted(offset+int64(at), data[at:min(at+PageBytes, len(data))]) {
			continue
		}
		if start < at {
			if err := show(offset+int64(start), data[start:min(at, len(data))]); err != nil {
				return err
			}
		}
		start = at + PageBytes
	}
	return nil
}

// Mapping is another process's private mapping of a whole file.
type Mapping struct {
	file, memory, pages *os.File
	address, size       int64
}

// OpenMapping needs the right to trace the process.
func OpenMapping(pid int, file *os.File) (*Mapping, error) {
	var info unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &info); err != nil {
		return nil, err
	}
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	if err != nil {
		return nil, err
	}
	m := &Mapping{file: file, size: info.Size}
	fromStart := fmt.Sprintf("p 00000000 %02x:%02x %d ", unix.Major(info.Dev), unix.Minor(info.Dev), info.Ino)
	for line := range strings.Lines(string(maps)) {
		if !strings.Contains(line, fromStart) {
			continue
		}
		_, errAddress := fmt.Sscanf(line, "%x-", &m.address)
		var errMemory, errPages error
		m.memory, errMemory = os.Open(fmt.Sprintf("/proc/%d/mem", pid))
		m.pages, errPages = os.Open(fmt.Sprintf("/proc/%d/pagemap", pid))
		if err := errors.Join(errAddress, errMemory, errPages); err != nil {
			m.Close()
			return nil, err
		}
		return m, nil
	}
	return nil, fmt.Errorf("process %d has no private mapping of the file", pid)
}

// Close leaves the file open.
func (m *Mapping) Close() {
	m.memory.Close()
	m.pages.Close()
}

// Each shows what the process sees there: the pages that it has written, and
// then the rest of the file's data. It touches no hole, which would fill it.
func (m *Mapping) Each(show func(offset int64, data []byte) error) error {
	const entryBytes, present, swapped, ofFile = 8, 1 << 63, 1 << 62, 1 << 61
	written := make([]bool, m.size/PageBytes)
	piece, entries := make([]byte, PieceBytes), make([]byte, PieceBytes/PageBytes*entryBytes)
	for at := int64(0); at < m.size; at += PieceBytes {
		if _, err := m.pages.ReadAt(entries, (m.address+at)/PageBytes*entryBytes); err != nil {
			return fmt.Errorf("find the written pages: %w", err)
		}
		err := Runs(at, piece[:min(PieceBytes, m.size-at)], func(offset int64, _ []byte) bool {
			entry := binary.NativeEndian.Uint64(entries[(offset-at)/PageBytes*entryBytes:])
			written[offset/PageBytes] = entry&(present|swapped) != 0 && entry&ofFile == 0
			return written[offset/PageBytes]
		}, func(offset int64, data []byte) error {
			if _, err := m.memory.ReadAt(data, m.address+offset); err != nil {
				return fmt.Errorf("read the written pages: %w", err)
			}
			return show(offset, data)
		})
		if err != nil {
			return err
		}
	}
	return Each(m.file, func(offset int64, data []byte) error {
		return Runs(offset, data, func(offset int64, _ []byte) bool { return !written[offset/PageBytes] }, show)
	})
}
