//go:build !linux

package main

import (
	"errors"

	"github.com/spf13/cobra"
)

// Sessions run, and their records are kept, on Linux only.

func hostCommands() []*cobra.Command { return nil }

func recordCommands() []*cobra.Command { return nil }

func readSession(*cobra.Command, string, eventReader) error {
	return exitError{exitWrongCall, errors.New("only bundle files can be read on this system; make one on the host with 'glassbox bundle'")}
}
