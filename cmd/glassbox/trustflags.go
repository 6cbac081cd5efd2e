package main

import (
	"context"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/glassbox/glassbox/export/review"
	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/ledger/verify"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// trustFlags is the flags that say what a bundle is checked against.
type trustFlags struct {
	keyPaths, receiptPaths []string
	logPlace               string
	others                 vouching
}

func (t *trustFlags) addFlags(cmd *cobra.Command, keyHelp string) {
	cmd.Flags().StringArrayVar(&t.keyPaths, "key", nil, keyHelp)
	cmd.Flags().StringArrayVar(&t.receiptPaths, "receipt", nil, "also require the history that the receipt in this `FILE` pins")
	cmd.Flags().StringVar(&t.logPlace, "log", "", "also search the host's log, at this `URL` or in this folder, for another or longer history")
	t.others.addFlags(cmd)
}

func (t *trustFlags) given(name string) bool { return t.others.cmd.Flags().Changed(name) }

// options requires a key.
func (t *trustFlags) options() (verify.Options, error) {
	options, err := readTrust(t.keyPaths, t.receiptPaths...)
	if err == nil {
		err = t.others.apply(&options)
	}
	return options, err
}

// judge gives verify's verdict, or "unchecked" if none of the flags was given.
func (t *trustFlags) judge(ctx context.Context, bundle io.ReaderAt, size int64) (_ *glassboxv1.Trust, err error) {
	var options verify.Options
	if slices.ContainsFunc([]string{"key", "receipt", "log", "witnesses", "timestamp-ca"}, t.given) {
		if options, err = t.options(); err != nil {
			return nil, err
		}
	}
	return t.check(ctx, bundle, size, options)
}

// check gives verify's verdict under options, and in the light of any --log.
func (t *trustFlags) check(ctx context.Context, bundle io.ReaderAt, size int64, options verify.Options) (*glassboxv1.Trust, error) {
	trust, err := review.Check(bundle, size, options)
	if err != nil || !t.given("log") {
		return trust, err
	}
	report, err := verifyWithLog(ctx, t.logPlace, bundle, size, options)
	if err != nil {
		return nil, err
	}
	trust.Verdict, trust.Where, trust.Why = report.Verdict.String(), escape.Line(report.Where), escape.Line(report.Why)
	trust.Incomplete, trust.NotChecked = visibleLines(report.Incomplete), visibleLines(report.NotChecked)
	trust.CheckedWith = append(trust.CheckedWith, "log")
	if report.ErasedSince {
		trust.NotChecked = append(trust.NotChecked, "that the host still has these details (the log has an erasure that this bundle does not show)")
	}
	return trust, nil
}

func visibleLines(lines []string) (visible []string) {
	for _, line := range lines {
		visible = append(visible, escape.Line(line))
	}
	return visible
}
