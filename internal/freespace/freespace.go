//go:build linux

// Package freespace keeps the last of the data folder's disk for the ledger.
package freespace

import (
	"errors"

	"golang.org/x/sys/unix"
)

const reserve = 256 << 20

// ErrLow means that only the ledger's reserve is left.
var ErrLow = errors.New("the host's disk is nearly full")

// Check returns ErrLow if nothing but the ledger should write in dir.
func Check(dir string) error { return CheckFor(dir, 0) }

// CheckFor is Check for after this many more bytes are written.
func CheckFor(dir string, bytes uint64) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return err
	}
	if disk.Bavail*uint64(disk.Bsize) < reserve+bytes {
		return ErrLow
	}
	return nil
}
