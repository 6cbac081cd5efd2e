package ledger

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/store"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// RecordWithholding notes in a tenant's stream that the caller in ctx is given a
// bundle without count of its details. How they were picked is not noted: a
// pattern is often the very text to be hidden.
func (l *Ledger) RecordWithholding(ctx context.Context, tenant string, id record.StreamID, count uint64) error {
	entry, err := privacyEntry(ctx, event.Withholding, "", &glassboxv1.PrivacyAction{SessionId: id.String(), Events: count})
	if err == nil {
		err = l.AppendTenant(ctx, tenant, entry)
	}
	if err != nil {
		return fmt.Errorf("the withholding cannot be recorded: %w", err)
	}
	return nil
}

func (l *Ledger) announceWithholding(ctx context.Context, seals *store.Seals, withheld func(record.Event) bool) error {
	last, err := seals.At(seals.Logged - 1)
	if err != nil {
		return err
	}
	var count uint64
	err = seals.Events(0, last.At, func(e record.Event) bool {
		if e.State == record.Present && withheld(e) {
			count++
		}
		return ctx.Err() == nil
	})
	if err := errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	return l.RecordWithholding(ctx, seals.Charter.Tenant, seals.Charter.Stream, count)
}

func copyDetailsWithout(w io.Writer, seals *store.Seals, end chain.Position, erased spans, withheld func(record.Event) bool) error {
	var frame []byte
	var failed error
	err := seals.Events(0, end, func(e record.Event) bool {
		if e = erased.blank(e); e.State == record.Present && withheld != nil && withheld(e) {
			e.State, e.Salt, e.Detail = record.Withheld, nil, nil
		}
		frame = wire.AppendDetailPrefix(frame[:0], e.State, len(e.Salt)+len(e.Detail))
		frame = append(append(frame, e.Salt...), e.Detail...)
		_, failed = w.Write(frame)
		return failed == nil
	})
	return errors.Join(err, failed)
}
