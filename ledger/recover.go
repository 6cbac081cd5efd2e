package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/internal/store"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Recover closes each session whose owner has gone without parking it. It cuts any torn tail,
// appends a gap, calls finish (which may be nil, and must not close the stream)
// and writes the final seal. A session that already has its final seal only
// gets it logged. It also finishes each erasure that is on record.
//
// One session's error does not stop the others, and that session is tried again
// next time. But one that is damaged is reported once, with ErrDamaged, and
// then left as it is.
func (l *Ledger) Recover(ctx context.Context, finish func(*Stream) error) error {
	if err := l.writable(); err != nil {
		return err
	}
	claims, err := os.ReadDir(l.path(openFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var errs []error
	for _, claim := range claims {
		id, err := record.ParseStreamID(claim.Name())
		if err != nil {
			continue
		}
		if err := ctx.Err(); err != nil {
			return errors.Join(append(errs, err)...)
		}
		if err := l.recoverSession(ctx, id, finish); err != nil {
			errs = append(errs, explain(fmt.Errorf("recovering session %s: %w", id, err)))
		}
	}
	return errors.Join(append(errs, l.recoverErasures(ctx))...)
}

func (l *Ledger) recoverSession(ctx context.Context, id record.StreamID, finish func(*Stream) error) error {
	claim, err := os.OpenFile(l.path(openFolder, id.String()), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		claim, err = lockClaim(claim)
	}
	if claim == nil {
		return err
	}
	if l.Parked(id) {
		durable.Release(claim)
		return nil
	}
	s, sealed, err := l.reopen(ctx, id, claim)
	if s == nil {
		durable.Release(claim)
		return err
	}
	if !sealed {
		if err := declareGap(s, finish); err != nil {
			_ = s.abandon() // It would only repeat err.
			return err
		}
	}
	_, err = s.Close(ctx)
	return err
}

// reopen returns a dead session's stream, and whether it has its final seal. It
// returns no stream for a session that was never wholly created.
func (l *Ledger) reopen(ctx context.Context, id record.StreamID, claim *os.File) (s *Stream, sealed bool, err error) {
	mark, err := store.ReadMark(claim)
	if err != nil {
		return nil, false, err
	}
	exists, err := store.Exists(l.streamDir(id))
	if err != nil {
		return nil, false, err
	}
	if !exists && mark.Count == 0 {
		return nil, false, l.discard(id)
	}
	w, err := l.repair(id, mark.Count)
	if errors.Is(err, ErrDamaged) {
		err = errors.Join(err, l.setAside(id))
	}
	if err != nil {
		return nil, false, err
	}
	// With no events, Create may not have got as far as listing the session.
	// Otherwise the seal over its listing may still have to be logged.
	if sealed = w.Last.Final; w.Durable.Count == 0 && !sealed {
		err = l.list(ctx, w.Charter)
	} else {
		err = l.appendTenant(ctx, w.Charter.Tenant, nil)
	}
	if err == nil {
		s, err = l.start(claim, w)
	}
	if err != nil {
		w.Close()
	}
	return s, sealed, err
}

func (l *Ledger) repair(id record.StreamID, acknowledged uint64) (*store.Writer, error) {
	w, err := store.OpenWriter(l.disk, l.streamDir(id))
	if err != nil {
		return nil, err
	}
	if err = w.Repair(acknowledged); err == nil {
		err = w.RepairLeaves()
	}
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// setAside keeps a damaged session from failing every later Recover.
func (l *Ledger) setAside(id record.StreamID) error {
	if err := l.disk.MkdirAll(l.path(damagedFolder)); err != nil {
		return err
	}
	return l.disk.Rename(l.path(openFolder, id.String()), l.path(damagedFolder, id.String()))
}

func declareGap(s *Stream, finish func(*Stream) error) error {
	gap, err := gapEntry("The process that recorded this session stopped without closing it. What happened after the event before this one is not known.")
	if err != nil {
		return err
	}
	if err := s.Append(gap); err != nil {
		return err
	}
	if err := s.Sync(); err != nil || finish == nil {
		return err
	}
	return finish(s)
}

func gapEntry(message string) (Entry, error) {
	detail, err := proto.Marshal(&glassboxv1.Detail{
		Body: &glassboxv1.Detail_Gap{Gap: &glassboxv1.Gap{Reason: "host_restart", Message: message}},
	})
	return Entry{Kind: event.Gap, Source: event.SourceAPI, Outcome: event.Failure, Detail: detail}, err
}
