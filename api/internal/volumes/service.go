//go:build linux

// Package volumes serves VolumeService. The tenant comes from the caller alone,
// and a volume is made or deleted only after that is in the tenant's stream.
// A volume's log is read from its writers' records, and is stored nowhere else.
package volumes

import (
	"cmp"
	"context"
	"errors"

	"github.com/glassbox/glassbox/api/internal/config"
	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/api/internal/trail"
	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/internal/caller"
	"github.com/glassbox/glassbox/internal/freespace"
	"github.com/glassbox/glassbox/internal/volumes"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

const defaultBytes = 1 << 30

// Service implements VolumeService, on the data folder of Records.
type Service struct {
	Records *ledger.Ledger
	Config  *config.Config
}

var _ glassboxv1connect.VolumeServiceHandler = (*Service)(nil)

func tenant(ctx context.Context) string { return caller.Of(ctx).GetTenant() }

func (s *Service) shelf() volumes.Shelf { return volumes.Shelf{DataDir: s.Records.Dir()} }

// target names a volume in its tenant's stream.
func target(v volumes.Volume) string { return v.Name + "@" + v.ID }

// CreateVolume implements VolumeService.
func (s *Service) CreateVolume(ctx context.Context, request *glassboxv1.CreateVolumeRequest) (*glassboxv1.CreateVolumeResponse, error) {
	const procedure = glassboxv1connect.VolumeServiceCreateVolumeProcedure
	if err := freespace.Check(s.Records.Dir()); err != nil {
		return nil, trail.Call(ctx, s.Records, procedure, request.GetName(), Explain(err))
	}
	made, err := s.shelf().Create(ctx, volumes.Order{
		Tenant: tenant(ctx), Name: request.GetName(), Bytes: cmp.Or(request.GetSizeBytes(), defaultBytes), ExpireAfter: request.GetExpireAfter().AsDuration(),
		Quota: s.Config.Tenant(tenant(ctx)).GetMaxVolumeBytes(), Format: hostagent.FormatVolume,
		Record: func(v volumes.Volume) error { return trail.Call(ctx, s.Records, procedure, target(v), nil) },
	})
	if err != nil {
		return nil, trail.Call(ctx, s.Records, procedure, request.GetName(), Explain(err))
	}
	return &glassboxv1.CreateVolumeResponse{Volume: made.Describe()}, nil
}

// GetVolume implements VolumeService.
func (s *Service) GetVolume(ctx context.Context, request *glassboxv1.GetVolumeRequest) (*glassboxv1.GetVolumeResponse, error) {
	found, err := s.shelf().Find(tenant(ctx), request.GetName())
	if err != nil {
		return nil, Explain(err)
	}
	return &glassboxv1.GetVolumeResponse{Volume: found.Describe()}, nil
}

// ListVolumes implements VolumeService.
func (s *Service) ListVolumes(ctx context.Context, _ *glassboxv1.ListVolumesRequest) (*glassboxv1.ListVolumesResponse, error) {
	all, err := s.shelf().List(tenant(ctx))
	return &glassboxv1.ListVolumesResponse{Volumes: all}, err
}

// DeleteVolume implements VolumeService.
func (s *Service) DeleteVolume(ctx context.Context, request *glassboxv1.DeleteVolumeRequest) (*glassboxv1.DeleteVolumeResponse, error) {
	const procedure = glassboxv1connect.VolumeServiceDeleteVolumeProcedure
	found, err := s.shelf().Find(tenant(ctx), request.GetName())
	if err == nil {
		err = s.delete(ctx, found, procedure, func() bool { return true })
	}
	if err != nil {
		return nil, trail.Call(ctx, s.Records, procedure, request.GetName(), Explain(err))
	}
	return &glassboxv1.DeleteVolumeResponse{}, nil
}

// delete asks due once no session can take the volume.
func (s *Service) delete(ctx context.Context, v volumes.Volume, procedure string, due func() bool) error {
	return s.Records.WithHolds(ctx, v.Tenant, func(holds ledger.Holds) error {
		if holds.Cover(record.StreamID{}) {
			return problem.LegalHold.Errorf("the tenant is under legal hold, which keeps its volumes; end the hold first")
		}
		claim, err := v.Claim(true)
		if err != nil {
			return err
		}
		defer claim.Release()
		if !due() {
			return nil
		}
		if err := trail.Call(ctx, s.Records, procedure, target(v), nil); err != nil {
			return err
		}
		return v.Remove()
	})
}

// Explain gives a refusal of the shelf its row in the table of errors, and leaves other errors as they are.
func Explain(err error) error {
	for cause, kind := range map[error]problem.Kind{
		volumes.ErrInvalid: problem.Invalid, volumes.ErrNotFound: problem.NotFound, volumes.ErrExists: problem.VolumeExists, volumes.ErrQuota: problem.TenantQuota,
		volumes.ErrBusy: problem.VolumeBusy, volumes.ErrDamaged: problem.VolumeDamaged, freespace.ErrLow: problem.HostAtCapacity,
	} {
		if errors.Is(err, cause) {
			return kind.Errorf("%v", err)
		}
	}
	return err
}
