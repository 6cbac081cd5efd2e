package main

import "github.com/spf13/cobra"

// hostCommands returns the commands that need a Linux host.
func hostCommands() []*cobra.Command { return nil }
