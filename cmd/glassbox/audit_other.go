//go:build !linux

package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/glassbox/glassbox/ledger/logcheck"
)

func withLocalBundles(*cobra.Command, *logcheck.Audit, func(bundleWriter, string) error) error {
	return errors.New("this system keeps no records: set GLASSBOX_URL to a server, or give --bundles")
}
