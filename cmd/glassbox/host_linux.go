package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/glassbox/glassbox/ledger"
)

// hostCommands returns the commands that need a Linux host.
func hostCommands() []*cobra.Command { return nil }

// recoverSessions closes the sessions whose process has died.
func recoverSessions(ctx context.Context, l *ledger.Ledger) error {
	return l.Recover(ctx, nil)
}
