//go:build linux

package api

import (
	"context"

	"github.com/glassbox/glassbox/api/internal/store"
)

// CopyState copies the API's keys, sessions and executions, as of one moment, from a
// folder that a server may be using to one that has none. Both paths are absolute.
// Stored output is left out. The caller syncs the copy.
func CopyState(ctx context.Context, from, to string) error { return store.Copy(ctx, from, to, false) }

// CopyKeys is CopyState for the API's keys alone.
func CopyKeys(ctx context.Context, from, to string) error { return store.Copy(ctx, from, to, true) }
