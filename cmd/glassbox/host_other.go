//go:build !linux

package main

import "github.com/spf13/cobra"

// hostCommands is empty here: sessions run on Linux only.
func hostCommands() []*cobra.Command { return nil }
