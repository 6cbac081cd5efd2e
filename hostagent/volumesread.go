//go:build linux

package hostagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/collectors/disk"
	"github.com/glassbox/glassbox/hostagent/internal/template"
	"github.com/glassbox/glassbox/hostagent/internal/vault"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/mask"
	"github.com/glassbox/glassbox/internal/volumes"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// settlement is how a volume's changes are put down to its last writer.
type settlement struct {
	reading disk.Reading
	// path is where that session had the volume, and from is as a volumes.Writer's.
	path string
	from uint64
	// emit takes the changes, and sync makes them durable.
	emit func(event.Observation) error
	sync func() error
}

// unrecorded only brings the index up to date, so that the next writer is not blamed.
func unrecorded(volume volumes.Volume) settlement {
	return settlement{
		reading: disk.Reading{Jail: "volume-" + volume.ID},
		emit:    func(event.Observation) error { return nil }, sync: func() error { return nil },
	}
}

// settle reads a volume that no VMM has any more. If it fails, the volume stays unsettled.
func (s settlement) settle(ctx context.Context, claim *volumes.Claim) (scan *glassboxv1.DiskScan, err error) {
	if s.reading.Program, err = template.FindTool(disk.Program); err != nil {
		return nil, err
	}
	index, err := claim.Index()
	if err != nil {
		return nil, err
	}
	// A reading that was cut short would leave the next writer's changes unknown too.
	scan, index = disk.ReadVolume(context.WithoutCancel(ctx), s.reading, disk.Volume{Name: claim.Name, Path: s.path, Disk: claim.Disk, Index: index}, s.emit)
	if index == nil {
		return scan, errors.New(scan.GetMessage())
	}
	if err := errors.Join(claim.Disk.Sync(), s.sync()); err != nil {
		return scan, err
	}
	return scan, claim.Settle(index, s.from)
}

func lastWriter(volume volumes.Volume) (volumes.Writer, error) {
	writers, err := volume.Writers()
	if len(writers) == 0 {
		return volumes.Writer{}, err
	}
	return writers[len(writers)-1], err
}

func awaits(volume volumes.Volume, session record.StreamID) bool {
	last, _ := lastWriter(volume) // one that is damaged awaits nothing
	return last.Unsettled && last.Session == session.String()
}

// readVolumes records what the session changed in its volumes, as readDisk does, and releases them.
func (s *Session) readVolumes(ctx context.Context, seen func(*glassboxv1.DiskChange)) {
	defer releaseVolumes(s.volumes)
	for _, m := range s.volumes {
		// A record that has failed is left for Recover, which reads the volume then.
		if !m.begun || s.record.Err() != nil {
			continue
		}
		scan, err := s.readVolume(ctx, m, seen)
		if err != nil {
			_ = s.record.append(event.SourceDisk, disk.Gap(text(fmt.Sprintf("volume %s: %v", m.Name, err)))) // the owner sees a ledger fail
		}
		if err != nil || scan.GetMessage() != "" {
			s.disk.missing = cmp.Or(s.disk.missing, "the reading of a volume is incomplete")
		}
	}
}

func (s *Session) readVolume(ctx context.Context, m mounted, seen func(*glassboxv1.DiskChange)) (*glassboxv1.DiskScan, error) {
	if !awaits(m.Volume, s.ID()) {
		return nil, errors.New("it was erased or damaged while the session had it")
	}
	s.sink.examiner.Mounted(m.as.GetPath())
	before, _ := m.records.Info(s.ID()) // at worst the volume's log reads the whole record
	return settlement{
		reading: disk.Reading{
			Jail: s.ID().String(), Occasion: "close", Frozen: s.disk.frozen, Evidence: s.policy.GetEvidence(), Kept: &s.disk.kept, Mask: s.secrets.Mask(),
		},
		path: m.as.GetPath(), from: before.Count, sync: s.record.Sync,
		emit: func(found event.Observation) error {
			if change := found.Detail.GetDiskChange(); change != nil && !change.GetLinked() {
				seen(change)
			}
			return s.record.append(event.SourceDisk, found)
		},
	}.settle(ctx, m.Claim)
}

// recoverVolumes ends a dead session's record with what it left in its volumes.
// One that it cannot read is settled by its next claim, and its log then says so.
func recoverVolumes(ctx context.Context, records *ledger.Ledger, stream *ledger.Stream) {
	var first glassboxv1.Detail
	for e, err := range records.Events(stream.ID(), 0) {
		if err != nil || proto.Unmarshal(e.Detail, &first) != nil || !slices.ContainsFunc(first.GetSessionOpen().GetVolumes(), isWritable) {
			return
		}
		break
	}
	opening := first.GetSessionOpen()
	patterns, err := mask.Patterns(opening.GetPolicy().GetMask())
	if opening == nil || err != nil {
		return
	}
	// What would mask its secrets, or a pattern that was itself one, died with it.
	secret := first.GetMasked()
	for e, err := range records.Events(stream.ID(), 0) {
		secret = secret || err != nil || e.Kind == event.SecretSet
	}
	to := recorder{Stream: stream, secrets: vault.New(patterns, func(string, string) {})}
	defer to.secrets.Close()
	all, _ := volumes.Shelf{DataDir: records.Dir()}.All(opening.GetCaller().GetTenant())
	for _, as := range opening.GetVolumes() {
		at := slices.IndexFunc(all, func(volume volumes.Volume) bool { return volume.ID == as.GetId() })
		if at < 0 || !awaits(all[at], stream.ID()) {
			continue
		}
		how := settlement{
			reading: disk.Reading{Jail: stream.ID().String(), Occasion: "recovery", Mask: patterns}, path: as.GetPath(), sync: stream.Sync,
			emit: func(found event.Observation) error { return to.append(event.SourceDisk, found) },
		}
		if secret {
			how = unrecorded(all[at])
			_ = to.append(event.SourceDisk, disk.Gap("the changes to volume "+as.GetName()+" are left out: their names could hold a secret that can no longer be masked"))
		}
		if err := how.claimAndSettle(ctx, all[at], stream.ID()); err != nil {
			_ = to.append(event.SourceDisk, disk.Gap(text(fmt.Sprintf("volume %s: %v", as.GetName(), err)))) // the caller's next append fails too
		}
	}
}

func isWritable(volume *glassboxv1.MountedVolume) bool { return !volume.GetReadOnly() }

func (s settlement) claimAndSettle(ctx context.Context, volume volumes.Volume, writer record.StreamID) error {
	claim, err := volume.Claim(true)
	if err != nil {
		return err
	}
	defer claim.Release()
	if !awaits(volume, writer) {
		return nil
	}
	if err = claim.Open(); err == nil {
		_, err = s.settle(ctx, claim)
	}
	return err
}

// claimSettled claims a volume whose index has all that its last writer did, and names that writer.
func claimSettled(ctx context.Context, records *ledger.Ledger, volume volumes.Volume, exclusive bool) (*volumes.Claim, string, error) {
	for tried := false; ; tried = true {
		claim, err := volume.Claim(exclusive)
		if err != nil {
			return nil, "", err
		}
		last, err := lastWriter(volume)
		if err == nil && !last.Unsettled {
			return claim, last.Session, nil
		}
		if claim.Release(); err != nil {
			return nil, "", err
		}
		writer, _ := record.ParseStreamID(last.Session) // a bad one is not found below
		if info, err := records.Info(writer); tried || err == nil && !info.Closed {
			return nil, "", fmt.Errorf("volume %s is %w: what session %s wrote is still being recorded; try again shortly", volume.Name, volumes.ErrBusy, last.Session)
		}
		if err := unrecorded(volume).claimAndSettle(ctx, volume, writer); err != nil {
			return nil, "", err
		}
	}
}
