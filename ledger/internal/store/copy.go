package store

import (
	"errors"
	"os"
	"path/filepath"
)

// Copy copies a stream that may be growing, as it stood in a host log of the
// given size: seals that were logged later are left unlogged, and cut says
// whether there were any. A damaged stream is copied as it is.
func Copy(from, to string, logSize uint64, copyFile func(from, to string) error) (cut bool, _ error) {
	// Each file is written after those that follow it here, so it covers no more than they do.
	for _, name := range []string{leavesFile, sealsFile, headersFile, detailsFile} {
		if err := copyFile(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
			return false, err
		}
	}
	leaves, err := openFile(to, leavesFile, os.O_RDWR)
	if errors.Is(err, ErrDamaged) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer leaves.close()
	size, err := leaves.size()
	for end := size - size%leafEntrySize; end > 0 && err == nil; end -= leafEntrySize {
		var entry []byte
		if entry, err = leaves.entry(end-leafEntrySize, leafEntrySize); entry == nil {
			continue
		}
		if be.Uint64(entry) < logSize {
			break
		}
		cut, err = true, leaves.os.Truncate(leaves.base()+end-leafEntrySize)
	}
	return cut, err
}
