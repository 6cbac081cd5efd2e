//go:build linux

package hostagent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/glassbox/glassbox/hostagent/internal/saved"
	"github.com/glassbox/glassbox/hostagent/internal/template"
	"github.com/glassbox/glassbox/internal/caller"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/freespace"
	"github.com/glassbox/glassbox/internal/guestwire"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Why Pause refuses. The session then goes on as it was.
var (
	ErrBusy        = errors.New("a command, transfer or connection to a port is under way; let it end, or kill it, and pause again")
	ErrCannotPause = errors.New("the session cannot be paused")
)

// ReasonPaused is the reason of the error that a Session gives once it is being paused.
const ReasonPaused = "paused"

// PauseRequest is what a session is paused with.
type PauseRequest struct {
	// Reason is recorded.
	Reason string
	// Environment is saved with the session, encrypted, and given back by Resume.
	Environment map[string]string
	// ForSnapshot lets the policy allow it after a secret was injected.
	ForSnapshot bool
}

// pausing is what a session keeps in order to be paused, and from having been.
type pausing struct {
	// injected means that the guest has been given a secret's real value.
	injected atomic.Bool
	// policy has the rules of the last UpdatePolicy. changingPolicy guards it.
	policy *glassboxv1.Policy
	// throttled is what watchGuestCPU has reported.
	throttled time.Duration
	// earlier is from the last pause, or nil if there was none.
	earlier *notes

	// These are set under admitting, as the session stops taking work.
	host    *Host
	records *ledger.Ledger
	caller  *glassboxv1.Caller
	request *PauseRequest
	// result is set once done is closed, unless the session ended instead.
	result *Paused
}

func savedFolder(dataDir string, id record.StreamID) saved.Folder {
	return saved.Folder{Dir: filepath.Join(dataDir, "paused", id.String()), KeyFile: filepath.Join(dataDir, "pause-keys", id.String())}
}

// EraseSaved destroys whatever a session that has ended left of its saved state.
func EraseSaved(dataDir string, id record.StreamID) error { return savedFolder(dataDir, id).Remove() }

// Pause saves a session to disk, and ends its VM but not its record. s is then
// of no more use. An error that is an *Ended means that the session has ended instead.
func (h *Host) Pause(ctx context.Context, records *ledger.Ledger, s *Session, request PauseRequest) (*Paused, error) {
	if err := s.askToPause(ctx, h, records, request); err != nil {
		return nil, err
	}
	if <-s.done; s.pause.result == nil {
		return nil, s.cause
	}
	return s.pause.result, nil
}

func (s *Session) askToPause(ctx context.Context, h *Host, records *ledger.Ledger, request PauseRequest) error {
	s.admitting.Lock()
	defer s.admitting.Unlock()
	clone, _ := s.vm.(*template.Clone)
	switch {
	case s.isClosing() || s.pause.request != nil:
		return nil
	case s.busy():
		return ErrBusy
	case s.disk.saving.Load() != nil:
		return fmt.Errorf("%w: it is building a template", ErrCannotPause)
	case s.pause.injected.Load() && request.ForSnapshot && !s.policy.GetAllowSnapshotsWithSecrets():
		return errInjected
	case s.pause.injected.Load() && !request.ForSnapshot:
		return fmt.Errorf("%w: a secret was injected, and saving its memory would store the value", ErrCannotPause)
	}
	bytes, err := clone.CheckSuspend()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrCannotPause, err)
	}
	if err := freespace.CheckFor(h.config.DataDir, h.pausingBytes.Add(bytes)); err != nil {
		h.pausingBytes.Add(-bytes)
		return err
	}
	go func() {
		<-s.done
		h.pausingBytes.Add(-bytes)
	}()
	select {
	case s.ends <- &Ended{Reason: ReasonPaused}:
		s.pause.host, s.pause.records, s.pause.caller, s.pause.request = h, records, caller.Of(ctx), &request
	default:
	}
	return nil
}

// Pausing reports whether Pause has been accepted.
func (s *Session) Pausing() bool {
	s.admitting.Lock()
	defer s.admitting.Unlock()
	return s.pause.request != nil
}

// Paused waits for the session's end, and returns nil unless that was a pause.
func (s *Session) Paused() *Paused {
	<-s.done
	return s.pause.result
}

// suspend is the owner's part of a pause. If that fails it returns why the
// session must end.
func (s *Session) suspend(ctx context.Context) *Ended {
	p := &Paused{host: s.pause.host, records: s.pause.records, id: s.ID(), reason: s.pause.request.Reason}
	begun := transition("pausing", s.pause.request.Reason)
	begun.Detail.Caller = s.pause.caller
	_ = s.record.append(event.SourceAPI, begun)
	if err := s.quieten(ctx); err != nil {
		return guestFailure(err)
	}
	clone, _ := s.vm.(*template.Clone)
	err := p.folder().Begin()
	if err == nil {
		// It kills the VMM, which is all that could keep this waiting.
		saving, cancel := context.WithTimeout(ctx, patience)
		p.state, err = clone.Suspend(saving, p.folder())
		cancel()
	}
	err = errors.Join(err, s.stopVM())
	escape := s.endWatch()
	if err == nil && escape == nil {
		err = s.writeNotes(p)
	}
	if err != nil || escape != nil {
		err = errors.Join(err, p.folder().Remove())
		return cmp.Or(escape, &Ended{ReasonHostFailure, fmt.Sprint("the session could not be saved: ", err)})
	}
	clone.Discard()
	s.cause = &Ended{Reason: ReasonPaused}
	if s.err = p.park(ctx, s.record, s.pause.request.Reason, ""); s.err == nil {
		s.pause.result, s.receipt = p, p.receipt
	} else {
		s.cause = ledgerFailure(errors.Join(s.err, p.folder().Remove()))
		s.summary = &glassboxv1.SessionClose{Reason: s.cause.Reason, Message: text(s.cause.Message)}
	}
	s.stop()
	return nil
}

// quieten leaves the guest with its workload stopped, its disk written out, its
// records handed over, and no channel but the idle one for control.
func (s *Session) quieten(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("the guest did not come to rest"))
	defer cancel()
	if err := s.guest.Pause(ctx); err != nil {
		return err
	}
	s.disk.frozen = true
	s.gateway.Pause()
	if err := s.sensor.Flush(ctx); err != nil {
		return err
	}
	s.vm.Channel(guestwire.Events).Close()
	return s.guest.AwaitHangUp(ctx)
}

func (s *Session) writeNotes(p *Paused) error {
	kept, err := s.takeNotes(p.host)
	if err != nil {
		return err
	}
	kept.Placeholders, p.secrets = s.secrets.Pause()
	encoded, err := json.Marshal(kept)
	if err != nil {
		return err
	}
	digest, size, err := p.folder().Write(notesPart, saved.Bytes(encoded))
	p.state.NotesSha256, p.state.Bytes = digest, p.state.GetBytes()+uint64(size)
	return err
}
