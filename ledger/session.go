package ledger

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/store"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
)

// Create starts a session's stream and lists it in its tenant's. The caller
// must Close it; if the process dies first, Recover does.
func (l *Ledger) Create(ctx context.Context, tenant string) (*Stream, error) {
	return l.CreateAs(ctx, tenant, record.NewStreamID())
}

// CreateAs is Create for a session that needed its id sooner. The id must come
// from record.NewStreamID, and serves once.
func (l *Ledger) CreateAs(ctx context.Context, tenant string, id record.StreamID) (*Stream, error) {
	return l.createSession(ctx, wire.Charter{Stream: id, Role: wire.Session, Origin: l.origin, Tenant: tenant})
}

func (l *Ledger) createSession(ctx context.Context, charter wire.Charter) (*Stream, error) {
	if err := errors.Join(l.writable(), wire.CheckName("tenant", charter.Tenant)); err != nil {
		return nil, err
	}
	if err := l.logger.log.Ready(ctx); err != nil {
		return nil, explain(fmt.Errorf("the ledger cannot start a session: %w", err))
	}
	s, err := l.create(ctx, charter)
	if err != nil {
		return nil, explain(fmt.Errorf("the ledger cannot start a session: %w", err))
	}
	return s, nil
}

func (l *Ledger) create(ctx context.Context, charter wire.Charter) (_ *Stream, err error) {
	var claim *os.File
	dir := l.streamDir(charter.Stream)
	for claim == nil {
		if _, err := os.Lstat(dir); err == nil {
			return nil, fmt.Errorf("there is already a stream %s", charter.Stream)
		}
		if claim, err = l.newClaim(charter.Stream); err != nil {
			return nil, err
		}
	}
	defer func() {
		if err != nil {
			durable.Release(claim)
		}
	}()
	// The claim is durable first, so that Recover finds whatever follows it.
	if err = l.disk.SyncPath(l.path(openFolder)); err == nil {
		err = store.Create(l.disk, dir, charter)
	}
	if err != nil {
		_ = l.discard(charter.Stream) // Recover does this if it fails too.
		return nil, err
	}
	if err := l.list(ctx, charter); err != nil {
		return nil, err
	}
	if err := l.writeNote(l.path(lastFile), "stream", charter.Stream.String()); err != nil {
		return nil, err
	}
	w, err := store.OpenWriter(l.disk, dir)
	if err != nil {
		return nil, err
	}
	s, err := l.start(claim, w)
	if err != nil {
		w.Close()
	}
	return s, err
}

// newClaim makes and locks a session's file. It returns nil if a Recover took
// the file for a dead session's in between.
func (l *Ledger) newClaim(id record.StreamID) (*os.File, error) {
	if err := l.disk.MkdirAll(l.path(openFolder)); err != nil {
		return nil, err
	}
	f, err := l.disk.Create(l.path(openFolder, id.String()))
	if err != nil {
		return nil, err
	}
	return lockClaim(f)
}

// lockClaim returns f locked. If another process holds it, or has just finished
// with it, it closes f and returns nil.
func lockClaim(f *os.File) (*os.File, error) {
	locked, err := durable.TryLock(f)
	if locked {
		if _, err = os.Stat(f.Name()); err == nil {
			return f, nil
		}
	}
	durable.Release(f)
	if errors.Is(err, os.ErrNotExist) {
		err = nil
	}
	return nil, err
}

// discard removes a session that nobody was told about.
func (l *Ledger) discard(id record.StreamID) error {
	if err := l.disk.RemoveAll(l.streamDir(id)); err != nil {
		return err
	}
	return l.disk.RemoveAll(l.path(openFolder, id.String()))
}

// list names a session in a header of its tenant's stream, where no erasure
// reaches.
func (l *Ledger) list(ctx context.Context, session wire.Charter) error {
	charterHash := chain.Start(session).Head
	return l.appendTenant(ctx, session.Tenant, []Entry{{
		Kind: event.SessionListed, Source: event.SourceAPI, Outcome: event.Success,
		ref: string(session.Stream[:]) + string(charterHash[:]),
	}})
}

// start makes a Stream that owns claim and w.
func (l *Ledger) start(claim *os.File, w *store.Writer) (*Stream, error) {
	s := &Stream{
		ledger: l, id: w.Charter.Stream, tenant: w.Charter.Tenant, claim: claim, writer: w,
		chain: chain.Builder{Stream: w.Charter.Stream, At: w.Durable},
		dirty: make(chan struct{}, 1), full: make(chan struct{}, 1),
		failed: make(chan struct{}), stop: make(chan struct{}), done: make(chan struct{}),
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, fmt.Errorf("the ledger is %w", ErrClosed)
	}
	l.streams[s] = struct{}{}
	s.requestLog()
	go s.run()
	return s, nil
}

// Close writes the final seal, waits for a checkpoint over it, and releases the
// session's lock. After an error the lock is released too, and Recover finishes
// the job. Further calls return the same result.
func (s *Stream) Close(ctx context.Context) (Receipt, error) {
	s.end(func() (Receipt, error) {
		number, err := s.seal(forGood)
		if err != nil {
			return Receipt{}, err
		}
		if err := s.awaitLog(ctx); err != nil {
			return Receipt{}, err
		}
		if err := s.writer.SyncLeaves(); err != nil {
			return Receipt{}, explain(err)
		}
		receipt, err := s.ledger.receipt(s.id, number)
		if err != nil {
			return Receipt{}, err
		}
		return receipt, explain(s.ledger.disk.RemoveAll(s.claim.Name()))
	})
	return s.final, s.ended
}

// abandon seals what was appended and lets go of the session, for Recover.
func (s *Stream) abandon() (err error) {
	s.end(func() (Receipt, error) {
		_, err = s.seal(ifChanged)
		return Receipt{}, fmt.Errorf("the ledger is %w, and session %s has no final seal", ErrClosed, s.id)
	})
	return err
}

// end stops appends and the background writer, runs last, and frees the stream.
// Only the first call does anything.
func (s *Stream) end(last func() (Receipt, error)) {
	s.closing.Do(func() {
		s.appending.Lock()
		s.mu.Lock()
		s.closed = true
		s.mu.Unlock()
		s.appending.Unlock()
		close(s.stop)
		<-s.done
		s.final, s.ended = last()

		s.writing.Lock()
		s.writer.Close()
		durable.Release(s.claim)
		s.writing.Unlock()
		s.ledger.mu.Lock()
		delete(s.ledger.streams, s)
		s.ledger.mu.Unlock()
	})
}
