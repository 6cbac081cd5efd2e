package hostlog

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/glassbox/glassbox/ledger/internal/keyring"
)

// ErrAgain means that the KMS did not sign a batch, but may soon. The caller
// unlocks, and tries again from Lock, which does the waiting.
var ErrAgain = errors.New("the KMS has not signed yet")

const (
	// defaultPatience is how long sessions outlive their KMS.
	defaultPatience = time.Minute
	// firstPatience is for a process that has signed nothing, and so runs no session.
	firstPatience = 2 * time.Second
	// trusted is how long a signature shows that the KMS is up.
	trusted = time.Second
)

// outage is what this process knows of its KMS's health.
type outage struct {
	mu sync.Mutex
	// since is zero while it works.
	since, worked time.Time
}

func (l *Log) noteSigned() {
	l.outage.mu.Lock()
	defer l.outage.mu.Unlock()
	l.outage.since, l.outage.worked = time.Time{}, time.Now()
}

// endure returns how long to wait after err, or an error if that is no use.
func (l *Log) endure(err error) (time.Duration, error) {
	if !errors.Is(err, keyring.ErrKMS) {
		return 0, err
	}
	l.outage.mu.Lock()
	defer l.outage.mu.Unlock()
	if l.outage.since.IsZero() {
		l.outage.since = time.Now()
	}
	patience := defaultPatience
	if l.Patience > 0 {
		patience = l.Patience
	} else if l.outage.worked.IsZero() {
		patience = firstPatience
	}
	lasted := time.Since(l.outage.since)
	if lasted >= patience {
		return 0, fmt.Errorf("%w; no session runs until it signs again, or 'glassbox key rotate --old-key-lost' replaces it", err)
	}
	return min(50*time.Millisecond+lasted/4, time.Second), nil
}

// patiently repeats try while the KMS is down. No lock is held in between, so
// other processes can read, and can replace the key.
func (l *Log) patiently(ctx context.Context, try func() error) error {
	for {
		failure := try()
		if failure == nil || ctx.Err() != nil {
			return failure
		}
		pause, err := l.endure(failure)
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), failure)
		case <-time.After(pause):
		}
	}
}

// Ready returns an error unless the KMS, if there is one, is signing.
func (l *Log) Ready(ctx context.Context) error {
	l.outage.mu.Lock()
	fresh := l.outage.since.IsZero() && time.Since(l.outage.worked) < trusted
	l.outage.mu.Unlock()
	if fresh || !l.Keys.InKMS() {
		return nil
	}
	return l.patiently(ctx, func() error {
		w, err := l.Hold(ctx)
		if err != nil {
			return err
		}
		key, err := l.Keys.Current()
		if w.Unlock(); err == nil {
			err = key.Try(ctx)
		}
		if err == nil {
			l.noteSigned()
		}
		return err
	})
}
