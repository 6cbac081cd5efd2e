//go:build !linux

package main

import (
	"errors"

	"github.com/spf13/cobra"
)

func localDf(*cobra.Command, bool, bool) error {
	return exitError{exitWrongCall, errors.New("this system has no data folder: set GLASSBOX_URL to a server")}
}
