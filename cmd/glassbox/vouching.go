package main

import (
	"github.com/spf13/cobra"

	"github.com/glassbox/glassbox/ledger/verify"
)

// vouching is the flags that say whom, beside the host, a checker trusts.
type vouching struct{}

func (v *vouching) addFlags(*cobra.Command) {}

func (v *vouching) apply(*verify.Options) error { return nil }

// describeVouching adds who vouches for a record, and by when it existed.
func describeVouching(_ verify.Report, _ func(label, format string, args ...any)) {}
