//go:build linux

package hostagent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/glassbox/glassbox/collectors/disk"
	"github.com/glassbox/glassbox/hostagent/internal/examine"
	"github.com/glassbox/glassbox/hostagent/internal/template"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// ErrCannotSnapshot means that no snapshot was taken, and the session is as it was.
var ErrCannotSnapshot = errors.New("no snapshot can be taken")

var errInjected = fmt.Errorf("%w: a secret was injected, and every fork would have its value; policy.allow_snapshots_with_secrets accepts that", ErrPolicy)

// SnapshotRequest is what a snapshot is taken with.
type SnapshotRequest struct {
	Lifetime time.Duration
	// Above is the tenant's policy. The snapshot keeps what the session's has beyond it.
	Above *glassboxv1.Policy
}

// Snapshot keeps what was saved for forks, and records the disk's changes so far
// and the snapshot's digest. The session is still paused, unless Gone says otherwise.
func (p *Paused) Snapshot(ctx context.Context, request SnapshotRequest) (*glassboxv1.Snapshot, ledger.Receipt, error) {
	ctx = context.WithoutCancel(ctx)
	kept, err := p.readNotes()
	if err != nil {
		return nil, ledger.Receipt{}, fmt.Errorf("%w: %w", ErrCannotSnapshot, err)
	}
	s, err := p.session(kept, nil)
	if err != nil {
		return nil, ledger.Receipt{}, fmt.Errorf("%w: %w", ErrCannotSnapshot, err)
	}
	s.secrets.Continue(kept.Placeholders, p.secrets)
	clone, err := p.machine(kept).Disks(s.scratch)
	if err != nil {
		return nil, ledger.Receipt{}, fmt.Errorf("%w: %w", ErrCannotSnapshot, err)
	}
	defer clone.Discard()

	inForce := withGateway(kept.Policy.message, nil)
	inForce.Network, inForce.Packages, inForce.Above = kept.Rules.message.GetNetwork(), kept.Rules.message.GetPackages(), kept.Rules.message.GetAbove()
	now, shelf := time.Now(), Snapshots{p.host.config.DataDir}
	made := &glassboxv1.Snapshot{
		Id: record.NewStreamID().String(), Tenant: s.opening.GetCaller().GetTenant(), SessionId: p.id.String(),
		CreateTime: timestamppb.New(now), ExpireTime: timestamppb.New(now.Add(request.Lifetime)),
		Template: s.opening.GetTemplate(), Runtime: s.opening.GetRuntime(), Limits: s.opening.GetLimits(), Policy: beyond(request.Above, inForce),
		Saved: p.state, GlassboxVersion: kept.Release,
	}
	if s.record.Stream, err = p.records.Unpark(ctx, p.id); err != nil {
		return nil, ledger.Receipt{}, p.unparkFailure(err)
	}
	if !kept.Coverage.message.GetDrained() {
		s.sink.examiner.Excuse(examine.Files, "the guest did not hand over its last records")
	}
	if err = s.readAtSnapshot(ctx, clone); err == nil {
		err = p.keep(ctx, s.record.Stream, made, request.Lifetime)
	}
	receipt, unparked := s.record.Park(ctx)
	if unparked != nil {
		err = ledgerFailure(unparked)
	}
	if err != nil {
		return nil, ledger.Receipt{}, errors.Join(err, shelf.Delete(made))
	}
	return made, receipt, nil
}

// readAtSnapshot records and examines the disk's changes, as a close does, but keeps no contents.
func (s *Session) readAtSnapshot(ctx context.Context, clone *template.Clone) error {
	program, err := template.FindTool(disk.Program)
	if err != nil {
		return err
	}
	var findings []event.Observation
	disk.Read(ctx, disk.Reading{
		Program: program, Jail: s.ID().String(), Root: clone.Root, Template: clone.TemplateDisk, Session: clone.Disk,
		Occasion: "snapshot", Frozen: true, Mask: s.secrets.Mask(),
	}, func(found event.Observation) error {
		if found.Kind == event.DiskChange {
			findings = append(findings, s.sink.examiner.Change(found.Detail.GetDiskChange())...)
		}
		return s.record.append(event.SourceDisk, found)
	})
	return s.record.append(event.SourceDisk, append(findings, s.sink.examiner.Rest(event.FindingUnreportedFile)...)...)
}

// keep stores a snapshot, whose manifest says which event will name it.
func (p *Paused) keep(ctx context.Context, stream *ledger.Stream, made *glassboxv1.Snapshot, lifetime time.Duration) error {
	if err := stream.Sync(); err != nil {
		return err
	}
	info, err := p.records.Info(p.id)
	shelf := Snapshots{p.host.config.DataDir}
	if made.Event = info.Count; err == nil {
		err = p.folder().Keep(shelf.folder(made))
	}
	if err != nil {
		return err
	}
	return shelf.write(made, func() error {
		// Unmasked: it holds nothing of the workload's, and a fork must find the digest as it is.
		return recorder{Stream: stream}.forCaller(ctx, true, event.Observation{Kind: event.SnapshotCreate, Outcome: event.Success, Detail: &glassboxv1.Detail{
			Body: &glassboxv1.Detail_Snapshot{Snapshot: &glassboxv1.SnapshotTaken{
				Id: made.GetId(), Sha256: made.GetSha256(), Bytes: made.GetSaved().GetBytes(), Lifetime: durationpb.New(lifetime),
			}},
		}})
	})
}
