//go:build !linux

package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
)

// Sessions run, and their records are kept, on Linux only.

func hostCommands() []*cobra.Command { return nil }

var errNoRecords = exitError{exitWrongCall, errors.New("this system keeps no records: set GLASSBOX_URL to a server, or read a bundle file")}

func readSession(*cobra.Command, string, eventReader) error { return errNoRecords }

func localBundle(context.Context, *cobra.Command, string, bundleReceiver) error { return errNoRecords }

func localKeys(*cobra.Command) ([]string, error) { return nil, errNoRecords }
