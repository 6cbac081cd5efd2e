package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
)

// recordCommands returns the commands that only read the data folder.
func recordCommands() []*cobra.Command {
	return []*cobra.Command{newBundleCommand(), newPubkeyCommand()}
}

func newPubkeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pubkey",
		Short: "Print the public key that checks this host's bundles",
		Long: `Print the data folder's public keys, one a line, for 'glassbox verify --key'.
They are no secret. The first key is made now if there is none yet.`,
		Example: "  glassbox pubkey > host.pub",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := dataDir()
			if err != nil {
				return err
			}
			l, err := ledger.OpenReadOnly(dir)
			if errors.Is(err, ledger.ErrNotFound) {
				warn(cmd, "making a new key in %s", dir)
				l, err = ledger.Open(cmd.Context(), dir)
			}
			if err != nil {
				return err
			}
			_, err = io.WriteString(cmd.OutOrStdout(), strings.Join(l.PublicKeys(), "\n")+"\n")
			return errors.Join(err, l.Close())
		},
	}
}

func readSession(cmd *cobra.Command, name string, read eventReader) error {
	return withSession(cmd, name, func(l *ledger.Ledger, id record.StreamID) error {
		return read(l.Events(id, 0))
	})
}

// withSession finds the session that name stands for, and lends it to use.
func withSession(cmd *cobra.Command, name string, use func(*ledger.Ledger, record.StreamID) error) (err error) {
	id, err := record.ParseStreamID(name)
	if err != nil && name != lastSession {
		return exitError{exitWrongCall, fmt.Errorf("%q is neither a session's 32-digit id nor 'last'", name)}
	}
	l, err := openRecovered(cmd)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	if name == lastSession {
		if id, err = l.Last(); err != nil {
			return err
		}
	}
	// Any error here is one that use meets too, after the part that is sound.
	if info, err := l.Info(id); err == nil && info.Session && !info.Closed {
		warn(cmd, "session %s is still open, so this is its record so far", id)
	}
	return use(l, id)
}

// openRecovered opens an existing ledger, having closed the sessions of dead
// processes. Evidence stays readable where that fails, as on a full disk.
func openRecovered(cmd *cobra.Command) (*ledger.Ledger, error) {
	dir, err := dataDir()
	if err != nil {
		return nil, err
	}
	readOnly, err := ledger.OpenReadOnly(dir)
	if err != nil {
		return nil, err
	}
	l, err := ledger.Open(cmd.Context(), dir)
	if err != nil {
		warn(cmd, "reading the ledger as it is, since it cannot be written: %v", err)
		return readOnly, nil
	}
	_ = readOnly.Close() // It wrote nothing.
	if err := recoverSessions(cmd.Context(), l); err != nil {
		warn(cmd, "%v", err)
	}
	return l, nil
}
