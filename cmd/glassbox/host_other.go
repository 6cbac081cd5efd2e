//go:build !linux

package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/glassbox/glassbox/export"
	"github.com/glassbox/glassbox/ledger/record"
)

// Sessions run, and their records are kept, on Linux only.

func hostCommands() []*cobra.Command { return []*cobra.Command{newKeyCommand()} }

var errNoRecords = exitError{exitWrongCall, errors.New("this system keeps no records: set GLASSBOX_URL to a server, or read a bundle file")}

func readSession(*cobra.Command, string, eventReader) error { return errNoRecords }

func localBundle(context.Context, *cobra.Command, string, func(record.Event) bool, bool, bundleReceiver) error {
	return errNoRecords
}

func withLocalPrivacy(*cobra.Command, string, privacyUser) error { return errNoRecords }

func withLocalTemplates(*cobra.Command, string, func(templateService) error) error {
	return exitError{exitWrongCall, errors.New("this system keeps no templates: set GLASSBOX_URL to a server")}
}

func localKeys(*cobra.Command) ([]string, error) { return nil, errNoRecords }

var errNoArchive = exitError{exitWrongCall, errors.New("--config works only on Linux: set GLASSBOX_URL to a server that has ClickHouse")}

func archivedEvents(*cobra.Command, string, string, func(export.Owner) eventReader) error {
	return errNoArchive
}

func archivedBundle(*cobra.Command, string, string, func(record.Event) bool, bundleReceiver) error {
	return errNoArchive
}

func (*search) archived(*knownOwner, eventReader) (string, error) { return "", errNoArchive }
