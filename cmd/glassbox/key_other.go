//go:build !linux

package main

import "github.com/spf13/cobra"

func hostKeyCommands() []*cobra.Command { return nil }
