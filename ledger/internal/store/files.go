// Package store keeps one stream's files. Events are durable before the seal
// that covers them, so after any crash the files hold a valid stream followed
// by at most a torn tail that nobody was told about. Callers do the locking.
package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/glassbox/glassbox/internal/durable"
)

// ErrDamaged means that something acknowledged is no longer as it was written.
var ErrDamaged = errors.New("the stored record is damaged")

const (
	headersFile = "headers"
	detailsFile = "details"
	sealsFile   = "seals"
	leavesFile  = "leaves"

	checksumSize = 4
)

var be = binary.BigEndian

func damaged(dir string, cause error) error {
	return fmt.Errorf("%w: %s: %w; restore that folder from a backup", ErrDamaged, dir, cause)
}

// isIOError tells a disk that cannot be read from bytes that make no sense.
func isIOError(err error) bool {
	_, ok := errors.AsType[*fs.PathError](err)
	return ok
}

func magic(name string) []byte { return []byte("glassbox " + name + " 1\n") }

func withChecksum(b []byte) []byte { return be.AppendUint32(b, crc32.ChecksumIEEE(b)) }

func checksumHolds(b []byte) bool {
	end := len(b) - checksumSize
	return end >= 0 && crc32.ChecksumIEEE(b[:end]) == be.Uint32(b[end:])
}

// file is a stream's file, addressed from the end of its first line. That
// line is written with the first content, so an empty file is valid.
type file struct {
	os    *os.File
	magic []byte
}

func openFile(dir, name string, flag int) (file, error) {
	f, err := os.OpenFile(filepath.Join(dir, name), flag, 0)
	if errors.Is(err, fs.ErrNotExist) {
		err = damaged(dir, fmt.Errorf("its file %q is missing", name))
	}
	return file{f, magic(name)}, err
}

func (f file) base() int64 { return int64(len(f.magic)) }

// close has no error to report: whatever had to be durable was synced.
func (f file) close() { _ = f.os.Close() }

func (f file) checkMagic() error {
	got := make([]byte, len(f.magic))
	if _, err := f.os.ReadAt(got, 0); isIOError(err) {
		return err
	}
	if !bytes.Equal(got, f.magic) {
		dir, name := filepath.Split(f.os.Name())
		return damaged(dir, fmt.Errorf("its file %q is not in format 1, the one this release reads", name))
	}
	return nil
}

func (f file) size() (int64, error) {
	info, err := f.os.Stat()
	if err != nil {
		return 0, err
	}
	return max(0, info.Size()-f.base()), nil
}

func (f file) between(from, to int64) io.Reader {
	return io.NewSectionReader(f.os, f.base()+from, to-from)
}

func (f file) from(offset int64) io.Reader { return f.between(offset, math.MaxInt64-f.base()) }

// entry reads a checksummed entry, and returns nil if it is torn or absent.
func (f file) entry(offset int64, size int) ([]byte, error) {
	b := make([]byte, size)
	n, err := f.os.ReadAt(b, f.base()+offset)
	if isIOError(err) {
		return nil, err
	}
	if n < size || !checksumHolds(b) {
		return nil, nil
	}
	return b, nil
}

func (f file) write(disk durable.Disk, data []byte, offset int64) error {
	if offset == 0 {
		if err := disk.WriteAt(f.os, f.magic, 0); err != nil {
			return err
		}
	}
	return disk.WriteAt(f.os, data, f.base()+offset)
}

// rewrite writes the bytes from unsure to end again, since a failed fsync may
// have left them in memory only.
func (f file) rewrite(disk durable.Disk, unsure, end int64) error {
	buffer := make([]byte, min(end-unsure, 1<<20))
	for unsure < end {
		part := buffer[:min(end-unsure, int64(len(buffer)))]
		if _, err := f.os.ReadAt(part, f.base()+unsure); err != nil {
			return err
		}
		if err := f.write(disk, part, unsure); err != nil {
			return err
		}
		unsure += int64(len(part))
	}
	return nil
}

// settle cuts the file at end and makes it durable from unsure on.
func (f file) settle(disk durable.Disk, unsure, end int64) error {
	if err := f.rewrite(disk, unsure, end); err != nil {
		return err
	}
	if end > 0 {
		end += f.base()
	}
	if err := disk.Truncate(f.os, end); err != nil {
		return err
	}
	return disk.Sync(f.os)
}
