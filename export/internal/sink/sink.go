// Package sink pushes the feed to one receiver, at least once each.
package sink

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/glassbox/glassbox/export/internal/feed"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Status is how far a sink has come.
type Status struct {
	// Cursor is the feed's; all before it is confirmed or set aside.
	Cursor string
	// Delivered is when the receiver last confirmed something; zero if never.
	Delivered time.Time
	// Error is why the last try failed; empty if it did not.
	Error string
	// SetAside counts the records that the receiver refused for good.
	SetAside uint64
}

// Check finds all that is wrong with config and can be known without the network.
func Check(*glassboxv1.Sink) error { return errors.ErrUnsupported }

// Run feeds the sink until ctx ends.
func Run(ctx context.Context, config *glassboxv1.Sink, source feed.Source, stateDir string, log *slog.Logger, once bool) error {
	return errors.ErrUnsupported
}

// State reads a sink's status.
func State(stateDir, name string) (Status, error) { return Status{}, errors.ErrUnsupported }
