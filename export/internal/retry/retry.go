// Package retry outlasts a server's outage.
package retry

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Until calls try until it succeeds, or ctx or patience ends; 0 is endless.
// It logs the first failure, then one a minute, and the recovery.
func Until(ctx context.Context, log *slog.Logger, what string, patience time.Duration, try func() error) error {
	var logged time.Time
	waits := backoff.NewExponentialBackOff()
	waits.InitialInterval, waits.MaxInterval = 200*time.Millisecond, 5*time.Second
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() },
		backoff.WithBackOff(waits), backoff.WithMaxElapsedTime(patience), backoff.WithNotify(func(err error, _ time.Duration) {
			if time.Since(logged) > time.Minute {
				logged = time.Now()
				log.WarnContext(ctx, "cannot "+what+"; trying again", "error", err)
			}
		}))
	if err == nil && !logged.IsZero() {
		log.InfoContext(ctx, "can "+what+" again")
	}
	return err
}
