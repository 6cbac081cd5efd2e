package main

import "github.com/spf13/cobra"

func newWitnessCommand() *cobra.Command { return &cobra.Command{Use: "witness"} }
