//go:build linux

package hostagent

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/glassbox/glassbox/collectors/disk"
	"github.com/glassbox/glassbox/hostagent/internal/template"
	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// sessionDisk is what the host knows of a session's disk.
type sessionDisk struct {
	frozen, read bool
	// missing is why the record may lack some of its changes.
	missing string
	// kept is how much of its files' contents, and its volumes', is in the record.
	kept uint64
	// defaults are those of the image that it lies over.
	defaults ImageDefaults
	// saving is set if it is to become an image.
	saving atomic.Pointer[saving]
}

// freezeDisk has the guest write everything out, once the workload is dead.
func (s *Session) freezeDisk(ctx context.Context) error {
	if err := s.guest.Freeze(ctx); err != nil {
		return fmt.Errorf("freeze the disk: %w", err)
	}
	s.disk.frozen = true
	return nil
}

// readDisk records what differs from the template, once the VMM is gone, and
// shows each change to seen before it is masked. It lets go of the disk.
func (s *Session) readDisk(ctx context.Context, seen func(*glassboxv1.DiskChange)) {
	clone, started := s.vm.(*template.Clone)
	if !started {
		s.disk.missing = "the VM did not start"
		return
	}
	defer clone.Discard()
	program, err := template.FindTool(disk.Program)
	if err = cmp.Or(s.record.Err(), err); err != nil {
		s.disk.missing = text(err.Error())
		_ = s.record.append(event.SourceDisk, disk.Gap(s.disk.missing)) // the owner sees a ledger fail
		return
	}
	reading := disk.Reading{
		// The VMM's jail is gone, and recovery clears away one of this name.
		Program: program, Jail: s.ID().String(),
		Root: clone.Root, Template: clone.TemplateDisk, Session: clone.Disk,
		Occasion: "close", Frozen: s.disk.frozen, Evidence: s.policy.GetEvidence(), Kept: &s.disk.kept, Mask: s.secrets.Mask(),
	}
	scan := disk.Read(ctx, reading, func(found event.Observation) error {
		if found.Kind == event.DiskChange {
			seen(found.Detail.GetDiskChange())
		}
		return s.record.append(event.SourceDisk, found)
	})
	s.disk.read = true
	// A coverage statement is never masked, so it quotes no file's name.
	switch {
	case !scan.GetFrozen():
		s.disk.missing = "the VM stopped before the guest had written its disk out"
	case scan.GetMessage() != "":
		s.disk.missing = "the reading is incomplete; disk.scan says why"
	}
	s.saveImage(ctx, reading)
}

func (d *sessionDisk) cover(coverage *glassboxv1.Coverage) {
	if d.read {
		coverage.Sensors = append(coverage.Sensors, event.SourceDisk)
	}
	if d.missing != "" {
		coverage.Missing[event.SourceDisk] = d.missing
	}
}
