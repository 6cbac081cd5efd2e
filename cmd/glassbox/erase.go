package main

import "github.com/spf13/cobra"

func newEraseCommand() *cobra.Command { return &cobra.Command{Use: "erase"} }
