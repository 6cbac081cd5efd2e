package main

import "github.com/spf13/cobra"

func newHoldCommand() *cobra.Command { return &cobra.Command{Use: "hold"} }
