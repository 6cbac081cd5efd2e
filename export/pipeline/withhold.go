package pipeline

import (
	"context"
	"io"
	"iter"

	"github.com/glassbox/glassbox/ledger/parcel"
	"github.com/glassbox/glassbox/ledger/record"
)

// WriteBundleWithout leaves out the details that withheld picks. Unless that is
// nil, announce is told how many before anything is written, and can refuse.
func (a *Archive) WriteBundleWithout(
	ctx context.Context, to io.Writer, id record.StreamID, withheld func(record.Event) bool, announce func(count uint64) error,
) error {
	if withheld == nil {
		return a.WriteBundle(ctx, to, id)
	}
	checkpoint, main, annex, err := a.w.Contents(ctx, id)
	if err != nil {
		return err
	}
	if main.Events = without(main.Events, withheld); annex != nil {
		annex.Events = without(annex.Events, withheld)
	}
	var count uint64
	for e, err := range main.Events {
		if err != nil {
			return err
		}
		if e.State == record.Withheld {
			count++
		}
	}
	if err := announce(count); err != nil {
		return err
	}
	return parcel.WriteBundle(to, checkpoint, main, annex)
}

func without(events iter.Seq2[record.Event, error], withheld func(record.Event) bool) iter.Seq2[record.Event, error] {
	return func(yield func(record.Event, error) bool) {
		for e, err := range events {
			if err == nil && e.State == record.Present && withheld(e) {
				e.State, e.Salt, e.Detail = record.Withheld, nil, nil
			}
			if !yield(e, err) {
				return
			}
		}
	}
}
