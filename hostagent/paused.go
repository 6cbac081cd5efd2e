//go:build linux

package hostagent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/collectors/disk"
	"github.com/glassbox/glassbox/hostagent/internal/examine"
	"github.com/glassbox/glassbox/hostagent/internal/saved"
	"github.com/glassbox/glassbox/hostagent/internal/template"
	"github.com/glassbox/glassbox/hostagent/internal/vault"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Paused is a session that is on disk, with its record open. It holds no file
// or goroutine, and is for one goroutine at a time.
type Paused struct {
	host    *Host
	records *ledger.Ledger
	id      record.StreamID
	state   *glassboxv1.SavedState
	// These are known only to the process that paused it.
	receipt ledger.Receipt
	secrets *vault.Held
	reason  string
	// elsewhere is set if this stands for a snapshot.
	elsewhere *saved.Folder
}

// FindPaused returns a session that an earlier process paused, or else nil.
func (h *Host) FindPaused(records *ledger.Ledger, id record.StreamID) *Paused {
	if !records.Parked(id) {
		return nil
	}
	return &Paused{host: h, records: records, id: id, state: lastSaved(records, id)}
}

// lastSaved takes the digests from the record, which is near its end. Where that
// cannot be read, or the session has run since, there are none, and no file will pass for the session's.
func lastSaved(records *ledger.Ledger, id record.StreamID) (state *glassboxv1.SavedState) {
	info, _ := records.Info(id)
	for back, from, found := uint64(16), info.Count, false; !found && from > 0; back *= 4 {
		from -= min(from, back)
		for stored, err := range records.Events(id, from) {
			var detail glassboxv1.Detail
			if err != nil {
				return nil
			}
			if stored.Kind == event.SessionState && proto.Unmarshal(stored.Detail, &detail) == nil {
				if found, state = true, nil; detail.GetSessionState().GetState() == "paused" {
					state = detail.GetSessionState().GetSaved()
				}
			}
		}
	}
	return state
}

// EraseUnpaused destroys the saved state that a crash left behind. Call it before any session is paused.
func (h *Host) EraseUnpaused(records *ledger.Ledger) error {
	var failures []error
	some := savedFolder(h.config.DataDir, record.StreamID{})
	for _, path := range []string{some.KeyFile, some.Dir} {
		entries, _ := os.ReadDir(filepath.Dir(path)) // none was ever paused
		for _, entry := range entries {
			if id, err := record.ParseStreamID(entry.Name()); err == nil && !records.Parked(id) {
				failures = append(failures, EraseSaved(h.config.DataDir, id))
			}
		}
	}
	return errors.Join(failures...)
}

// State names the saved files. Do not change it.
func (p *Paused) State() *glassboxv1.SavedState { return p.state }

// Receipt is for the record up to the pause, or empty if an earlier process paused it.
func (p *Paused) Receipt() string {
	if p.secrets == nil {
		return ""
	}
	return p.receipt.String()
}

// Gone reports whether the session is paused no more: resumed, closed, or left for Recover.
func (p *Paused) Gone() bool { return !p.records.Parked(p.id) }

// Reason is that of the request which paused it, or empty if an earlier process did.
func (p *Paused) Reason() string { return p.reason }

func (p *Paused) folder() saved.Folder {
	if p.elsewhere != nil {
		return *p.elsewhere
	}
	return savedFolder(p.host.config.DataDir, p.id)
}

func (p *Paused) machine(kept *notes) template.Saved {
	return template.Saved{Folder: p.folder(), State: p.state, Template: kept.Opening.message.GetTemplate()}
}

// park records that the session is paused, and lets go of its record.
func (p *Paused) park(ctx context.Context, to recorder, reason, message string) error {
	seen := transition("paused", reason)
	seen.Detail.GetSessionState().Saved, seen.Detail.GetSessionState().Message = p.state, text(message)
	unwritten := to.append(event.SourceAPI, seen)
	receipt, err := to.Park(ctx)
	p.receipt = receipt
	return errors.Join(unwritten, err)
}

func (p *Paused) unparkFailure(err error) error {
	if p.Gone() {
		return ledgerFailure(err)
	}
	return fmt.Errorf("the session's record cannot be opened, so it stays paused: %w", err)
}

// Extend records that the deadline has moved. Keeping it is the caller's task.
func (p *Paused) Extend(ctx context.Context, remaining *glassboxv1.SessionExtend) error {
	ctx = context.WithoutCancel(ctx)
	stream, err := p.records.Unpark(ctx, p.id)
	if err != nil {
		return p.unparkFailure(err)
	}
	unwritten := recorder{Stream: stream}.forCaller(ctx, false, event.Observation{Kind: event.SessionExtend, Outcome: event.Success, Detail: &glassboxv1.Detail{
		Body: &glassboxv1.Detail_SessionExtend{SessionExtend: remaining},
	}})
	if _, err := stream.Park(ctx); err != nil {
		return ledgerFailure(err)
	}
	return unwritten
}

// Close ends the session without running it again: it reads the saved disk,
// destroys all that was saved, and seals the record, as Session.Close does.
func (p *Paused) Close(ctx context.Context, reason string) (*glassboxv1.SessionClose, ledger.Receipt, error) {
	ctx = context.WithoutCancel(ctx)
	summary := &glassboxv1.SessionClose{Reason: reason}
	stream, err := p.records.Unpark(ctx, p.id)
	if err != nil {
		return summary, ledger.Receipt{}, err
	}
	to := recorder{Stream: stream}
	if reason == ReasonExpired {
		_ = to.append(event.SourceAPI, limitHit(event.LimitLifetime, 0))
	}
	_ = to.append(event.SourceAPI, transition("closing", reason))
	if err := p.examine(ctx, stream, summary); err != nil {
		why := text(err.Error())
		summary.Message = "its disk was not read: " + why
		if summary.Coverage == nil {
			summary.Coverage = &glassboxv1.Coverage{Sensors: []string{event.SourceAPI}, Missing: map[string]string{}}
		}
		summary.Coverage.Missing[event.SourceDisk] = why
		summary.Coverage.Missing["examining "+examine.Files] = "the disk was not read to its end"
		_ = to.append(event.SourceDisk, disk.Gap(why))
	}
	summary.Cleanup = cleanup(p.folder().Remove())
	unwritten := to.append(event.SourceAPI, closing(summary))
	receipt, err := stream.Close(ctx)
	return summary, receipt, errors.Join(err, unwritten)
}

// examine completes the summary. An error says why the disk could not be had.
func (p *Paused) examine(ctx context.Context, stream *ledger.Stream, summary *glassboxv1.SessionClose) error {
	kept, err := p.readNotes()
	if err != nil {
		return err
	}
	coverage := kept.Coverage.message
	if coverage.Missing == nil {
		coverage.Missing = map[string]string{}
	}
	summary.Usage, summary.Coverage = kept.Usage.message, coverage
	s, err := p.session(kept, nil)
	if err != nil {
		return fmt.Errorf("this release refuses its policy: %w", err)
	}
	s.secrets.Continue(kept.Placeholders, p.secrets)
	s.record.Stream, s.disk.frozen = stream, true
	if s.vm, err = p.machine(kept).Disks(s.scratch); err != nil {
		return err
	}
	if !coverage.GetDrained() {
		s.sink.examiner.Excuse(examine.Files, "the guest did not hand over its last records")
		_ = s.record.append(event.SourceAPI, undrained(summary.GetReason()))
	}
	s.holdDiskAgainstAccount(ctx)
	s.disk.cover(coverage)
	s.coverExamination(coverage)
	return nil
}
