package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
)

// HostStream returns the id of the stream for what concerns no one tenant, or ErrNotFound.
func (l *Ledger) HostStream() (record.StreamID, error) {
	id, err := readID(l.path(hostFile))
	if errors.Is(err, fs.ErrNotExist) {
		return id, fmt.Errorf("the host's stream is %w: nothing has been recorded in it", ErrNotFound)
	}
	return id, err
}

// appendHost is AppendTenant for the host's stream.
func (l *Ledger) appendHost(ctx context.Context, entries ...Entry) error {
	id, err := l.HostStream()
	if errors.Is(err, ErrNotFound) {
		id, err = l.createShared(ctx, l.path(hostFile), wire.Charter{Role: wire.Host})
	}
	if err != nil {
		return err
	}
	return l.appendShared(ctx, id, entries)
}
