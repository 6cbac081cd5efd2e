// Package linefile appends whole lines to a file durably. What a crash left of
// a last line is removed first: nobody was told that it was written.
package linefile

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/glassbox/glassbox/internal/durable"
)

// File is open for one writer.
type File struct {
	disk durable.Disk
	file *os.File
	// Size is where the last whole line ends.
	Size int64
}

// Open mends path, or makes it with mode.
func Open(disk durable.Disk, path string, mode fs.FileMode) (*File, error) {
	file, err := disk.Create(path)
	if err != nil {
		return nil, err
	}
	f := &File{disk: disk, file: file}
	if err = f.mend(); err == nil && f.Size == 0 {
		err = errors.Join(file.Chmod(mode), disk.SyncPath(filepath.Dir(path)))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return f, nil
}

func (f *File) mend() error {
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	buffer := make([]byte, 4096)
	for f.Size = info.Size(); f.Size > 0; {
		tail := buffer[:min(f.Size, int64(len(buffer)))]
		f.Size -= int64(len(tail))
		if _, err := f.file.ReadAt(tail, f.Size); err != nil {
			return err
		}
		if at := bytes.LastIndexByte(tail, '\n'); at >= 0 {
			f.Size += int64(at) + 1
			break
		}
	}
	if f.Size == info.Size() {
		return nil
	}
	return errors.Join(f.disk.Truncate(f.file, f.Size), f.disk.Sync(f.file))
}

// Append writes and syncs lines, each of which ends in a newline.
func (f *File) Append(lines []byte) error {
	err := f.disk.WriteAt(f.file, lines, f.Size)
	if err == nil {
		err = f.disk.Sync(f.file)
	}
	if err != nil {
		// What failed to sync may still read back, and later be a hole.
		return errors.Join(err, f.disk.Truncate(f.file, f.Size))
	}
	f.Size += int64(len(lines))
	return nil
}

// Close cannot lose anything, since Append has synced.
func (f *File) Close() { _ = f.file.Close() }
