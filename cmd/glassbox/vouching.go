package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/glassbox/glassbox/ledger/verify"
)

// vouching is the flags that say whom, beside the host, a checker trusts.
type vouching struct {
	cmd                    *cobra.Command
	witnesses, authorities string
}

func (v *vouching) addFlags(cmd *cobra.Command) {
	v.cmd = cmd
	cmd.Flags().StringVar(&v.witnesses, "witnesses", "", "require the quorum of the witness policy in this `FILE`")
	cmd.Flags().StringVar(&v.authorities, "timestamp-ca", "", "require a timestamp by an authority that a certificate in this `FILE` vouches for")
}

// apply goes by whether a flag was given, so that a script's unset variable cannot drop a check.
func (v *vouching) apply(options *verify.Options) (err error) {
	if v.cmd.Flags().Changed("witnesses") {
		if options.Witnesses, err = parseFile(v.witnesses, verify.ParseWitnesses); err != nil {
			return fmt.Errorf("witness policy %w", err)
		}
	}
	if v.cmd.Flags().Changed("timestamp-ca") {
		if options.Authorities, err = parseFile(v.authorities, verify.ParseAuthorities); err != nil {
			return fmt.Errorf("--timestamp-ca %w", err)
		}
	}
	return nil
}

// describeVouching adds who vouches for a record, and by when it existed.
func describeVouching(r verify.Report, field func(label, format string, args ...any)) {
	if len(r.Vouching.Vouchers) == 0 {
		field("vouched", "only by the host, so the times are its word")
	}
	for _, v := range r.Vouching.Vouchers {
		if v.Key != "" {
			field("witness", "%s (%s), at %s", v.Name, v.Key, wholeSecond(v.Time))
		} else {
			field("timestamp", "%s, at %s", v.Name, wholeSecond(v.Time))
		}
	}
	if by := r.Vouching.ExistedBy; !by.IsZero() {
		field("existed", "by %s", wholeSecond(by))
	}
}

func wholeSecond(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }
