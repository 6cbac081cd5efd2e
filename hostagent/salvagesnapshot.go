//go:build linux

package hostagent

import (
	"context"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/caller"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/mask"
	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Salvage is Paused.Salvage for a snapshot, under its session's file policy and the
// tenant's of today. That session's record may have ended, so the tenant's stream has the
// download: as one file, since names would there outlast the session's erasure.
func (from *Snapshot) Salvage(ctx context.Context, today *glassboxv1.Policy, name string) (*Salvaged, error) {
	p := from.state
	kept, err := p.readNotes()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCannotSalvage, err)
	}
	if kept.Injected && !today.GetAllowSnapshotsWithSecrets() {
		return nil, fmt.Errorf("%w: the snapshot holds an injected secret, and allow_snapshots_with_secrets is off", ErrPolicy)
	}
	masks, err := mask.Patterns(today.GetMask())
	if err != nil {
		return nil, err
	}
	with := p.packer(kept, today, name)
	packed, err := with.pack(ctx, p.host, p.machine(kept), masks)
	if err != nil {
		return nil, err
	}
	if err := from.noteDownload(ctx, masks, with.top, packed); err != nil {
		packed.Close()
		return nil, err
	}
	return packed, nil
}

func (from *Snapshot) noteDownload(ctx context.Context, masks *mask.Set, top string, packed *Salvaged) error {
	counted := newTally()
	if _, err := io.Copy(counted, io.NewSectionReader(packed, 0, int64(packed.Size))); err != nil {
		return err
	}
	seen := transferred(event.FileDownload, event.Success, &glassboxv1.Transfer{
		Path: []byte(top), Content: counted.content(), Message: "as a tar file, from snapshot " + from.about.GetId(),
	})
	masks.Detail(seen.Detail)
	seen.Detail.Caller = caller.Of(ctx)
	detail, err := proto.Marshal(seen.Detail)
	if err != nil {
		return err
	}
	return from.state.records.AppendTenant(ctx, from.about.GetTenant(), ledger.Entry{Kind: seen.Kind, Source: event.SourceAPI, Outcome: seen.Outcome, Detail: detail})
}
