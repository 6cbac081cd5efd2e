//go:build unix

package durable

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// TryLock takes the exclusive lock of an open file or folder if it is free.
// The lock belongs to f, so it also excludes other opens by this process, and
// it ends when the process does.
func TryLock(f *os.File) (bool, error) {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	if err != nil {
		return false, &fs.PathError{Op: "lock", Path: f.Name(), Err: err}
	}
	return true, nil
}

// Lock waits for the lock of f. It polls, because a blocked flock cannot be
// cancelled.
func Lock(ctx context.Context, f *os.File) error {
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, 2*time.Millisecond) {
		if locked, err := TryLock(f); locked || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for another process to release %s: %w", f.Name(), ctx.Err())
		case <-time.After(pause):
		}
	}
}

// LockPath opens an existing file or folder and waits for its lock.
func LockPath(ctx context.Context, path string) (*os.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := Lock(ctx, f); err != nil {
		Release(f)
		return nil, err
	}
	return f, nil
}

// Release unlocks and closes f. Closing alone would leave the lock with any
// child that is between fork and exec.
func Release(f *os.File) {
	// Neither call can lose data: whatever had to be durable was synced.
	_ = unix.Flock(int(f.Fd()), unix.LOCK_UN)
	_ = f.Close()
}
