//go:build linux

package machine

import (
	"context"
	"os"
)

// Suspender is a restored Machine that can be saved in mid-life.
type Suspender interface {
	// CheckSuspend says why Suspend or Memory would fail, and disturbs nothing.
	CheckSuspend() error
	// Suspend stops the guest for good, and returns all its state but memory and disks.
	Suspend(ctx context.Context) ([]byte, error)
	// Memory shows each part of a suspended guest's RAM that may not be zero, once.
	Memory(show func(offset int64, data []byte) error) error
}

// Resumer is a Driver whose machines are Suspenders.
type Resumer interface {
	// Resume is Restore for what Suspend returned.
	Resume(ctx context.Context, spec Spec, state *os.File) (Machine, error)
}
