package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/glassbox/glassbox/export/internal/feed"
	"github.com/glassbox/glassbox/export/internal/siem"
	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// ErrRequest is an export that cannot be begun as it was asked for.
var ErrRequest = errors.New("cannot export")

const (
	// chunkBytes keeps a message within what gRPC clients accept. A longer line comes alone.
	chunkBytes = 1 << 20
	pullEvery  = 250 * time.Millisecond
)

// Export gives send a tenant's events from a cursor on. It reads ClickHouse, or else records.
func (p *Pipeline) Export(ctx context.Context, records *ledger.Ledger, tenant string, request *glassboxv1.ExportEventsRequest, send func(*glassboxv1.ExportEventsResponse) error) error {
	format, err := siem.Parse(cmp.Or(request.GetFormat(), "ocsf"))
	_, filter, refused := parseFilter(request.GetFilter())
	if err := errors.Join(err, refused); err != nil {
		return fmt.Errorf("%w: %w", ErrRequest, err)
	}
	source, err := p.source(records)
	if err != nil {
		return err
	}
	var lines []byte
	if head := format.Head(); head != nil && request.GetCursor() == "" {
		lines = append(append(lines, head...), '\n')
	}
	for cursor, first := request.GetCursor(), true; ; first = false {
		batch, err := source.Read(ctx, cursor, []string{tenant})
		if errors.Is(err, feed.ErrCursor) {
			return fmt.Errorf("%w: %w; start again without one", ErrRequest, err)
		} else if err != nil {
			return err
		}
		for _, e := range batch.Events {
			if len(lines) >= chunkBytes {
				if err := send(&glassboxv1.ExportEventsResponse{Data: lines}); err != nil {
					return err
				}
				lines = lines[:0]
			}
			if picks(&filter, e.Event) {
				lines = append(format.Append(lines, e, 0), '\n')
			}
		}
		if first || batch.Cursor != cursor {
			if err := send(&glassboxv1.ExportEventsResponse{Data: lines, Cursor: batch.Cursor}); err != nil {
				return err
			}
		}
		if lines, cursor = lines[:0], batch.Cursor; batch.More {
			continue
		}
		if !request.GetFollow() {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pullEvery):
		}
	}
}
