//go:build linux

package api

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/caller"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// storage implements StorageService, from what the other services show the caller.
type storage struct{ *server }

func (s storage) GetStorage(ctx context.Context, _ *glassboxv1.GetStorageRequest) (*glassboxv1.GetStorageResponse, error) {
	versions, errTemplates := s.templates.ListTemplates(ctx, nil)
	snapshots, errSnapshots := s.sessions.ListSnapshots(ctx, nil)
	volumes, errVolumes := s.volumes.ListVolumes(ctx, nil)
	if err := errors.Join(errTemplates, errSnapshots, errVolumes); err != nil {
		return nil, err
	}
	allowed := s.config.Tenant(caller.Of(ctx).GetTenant())
	return &glassboxv1.GetStorageResponse{Kinds: []*glassboxv1.Storage{
		tally(&glassboxv1.Storage{Kind: "templates", MaxBytes: proto.Uint64(allowed.GetMaxTemplateBytes())},
			versions.GetTemplates(), (*glassboxv1.TemplateVersion).GetSizeBytes),
		tally(&glassboxv1.Storage{Kind: "paused sessions", MaxCount: proto.Uint64(uint64(allowed.GetMaxPausedSessions()))},
			s.sessions.Saved(ctx), (*glassboxv1.SavedState).GetBytes),
		tally(&glassboxv1.Storage{Kind: "snapshots", MaxCount: proto.Uint64(uint64(allowed.GetMaxSnapshots()))},
			snapshots.GetSnapshots(), func(each *glassboxv1.Snapshot) uint64 { return each.GetSaved().GetBytes() }),
		tally(&glassboxv1.Storage{Kind: "volumes", MaxBytes: proto.Uint64(allowed.GetMaxVolumeBytes())},
			volumes.GetVolumes(), (*glassboxv1.Volume).GetSizeBytes),
	}}, nil
}

func tally[T any](kind *glassboxv1.Storage, all []T, bytes func(T) uint64) *glassboxv1.Storage {
	for _, each := range all {
		kind.Count++
		kind.Bytes += bytes(each)
	}
	return kind
}
