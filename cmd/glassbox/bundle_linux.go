package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
)

func newBundleCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "bundle (ID | last) -o FILE",
		Short: "Export a session's evidence as one zip file",
		Long: `Write one session's events, seals and proofs to a zip file, which holds nothing
of any other session. Anyone with this host's public key can check it with
'glassbox verify' and read it with 'glassbox events'.

The file appears whole or not at all.`,
		Example: "  glassbox bundle last -o job.zip",
		Args:    oneArgument("a session's id or 'last'"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if path == "" {
				return exitError{exitWrongCall, errors.New("-o is required: name the zip file to write")}
			}
			if path == "-" && isTerminal(cmd.OutOrStdout()) {
				return exitError{exitWrongCall, errors.New("a bundle is not fit for a terminal: pipe it, or give -o a file's name")}
			}
			return withSession(cmd, args[0], func(l *ledger.Ledger, id record.StreamID) error {
				if path == "-" {
					return l.WriteBundle(cmd.Context(), cmd.OutOrStdout(), id)
				}
				// Ctrl-C must leave time to remove the unfinished file.
				ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
				defer stop()
				return writeBundle(ctx, l, id, path)
			})
		},
	}
	cmd.Flags().StringVarP(&path, "output", "o", "", "write this `FILE`, or - for standard output; required")
	return cmd
}

// writeBundle replaces the file at path with a whole bundle, or leaves it as it was.
func writeBundle(ctx context.Context, l *ledger.Ledger, id record.StreamID, path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("cannot write the bundle to %s, which is not a plain file; give a file's name", path)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	draft := filepath.Join(filepath.Dir(path), ".glassbox-"+rand.Text())
	err := writeDraft(ctx, l, id, draft)
	if err == nil {
		err = durable.Disk{}.Rename(draft, path)
	}
	if err == nil {
		return nil
	}
	_ = os.Remove(draft) // It may never have been made.
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == draft {
		return fmt.Errorf("cannot write %s: %w; the record is safe: try 'glassbox bundle %s -o FILE' with another place", path, failed.Err, id)
	}
	return err
}

func writeDraft(ctx context.Context, l *ledger.Ledger, id record.StreamID, path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if err = l.WriteBundle(ctx, file, id); err == nil {
		err = durable.Disk{}.Sync(file)
	}
	return errors.Join(err, file.Close())
}
