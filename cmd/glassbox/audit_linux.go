package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/logcheck"
	"github.com/glassbox/glassbox/ledger/record"
)

// withLocalBundles lends use the data folder's bundles, and the place of its log.
func withLocalBundles(cmd *cobra.Command, plan *logcheck.Audit, use func(_ bundleWriter, log string) error) error {
	dir, err := dataDir()
	if err != nil {
		return err
	}
	l, err := openRecovered(cmd)
	if err != nil {
		return err
	}
	defer l.Close()
	plan.Tenant = cmp.Or(plan.Tenant, localTenant)
	stream, err := l.TenantStream(plan.Tenant)
	if err != nil {
		known, _ := l.Tenants() // Those that can be read are help enough.
		return fmt.Errorf("%w; the data folder has the tenants %q, of which --tenant names one", err, known)
	}
	return use(func(ctx context.Context, id record.StreamID, w io.Writer) error {
		switch err := l.WriteBundle(ctx, w, cmp.Or(id, stream)); {
		case err == nil || ctx.Err() != nil:
			return err
		case errors.Is(err, ledger.ErrNotFound):
			return logcheck.ErrMissing
		case errors.Is(err, ledger.ErrDamaged):
			return fmt.Errorf("%w (%w)", logcheck.ErrDamaged, err)
		default:
			return fmt.Errorf("%w: %w", logcheck.ErrUnavailable, err)
		}
	}, dir)
}
