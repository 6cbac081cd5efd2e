//go:build linux

package volumes

import (
	"context"
	"errors"
	"path"
	"slices"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/glassbox/glassbox/api/internal/trail"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/guestwire"
	"github.com/glassbox/glassbox/internal/volumes"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

// GetVolumeLog implements VolumeService.
func (s *Service) GetVolumeLog(ctx context.Context, request *glassboxv1.GetVolumeLogRequest, stream *connect.ServerStream[glassboxv1.GetVolumeLogResponse]) error {
	var writers []volumes.Writer
	found, err := s.shelf().Find(tenant(ctx), request.GetName())
	if err == nil {
		writers, err = found.Writers()
	}
	if err := trail.Call(ctx, s.Records, glassboxv1connect.VolumeServiceGetVolumeLogProcedure, request.GetName(), Explain(err)); err != nil {
		return err
	}
	wanted := []string{path.Join("/", string(request.GetPath()))}
	for _, writer := range slices.Backward(writers) {
		doubt, err := s.changes(ctx, found, writer, func(e record.Event, change *glassboxv1.DiskChange) error {
			if !guestwire.Within(wanted, string(change.GetVolumePath())) {
				return nil
			}
			return stream.Send(&glassboxv1.GetVolumeLogResponse{SessionId: writer.Session, Seq: e.Seq, Time: timestamppb.New(e.Time), Change: change})
		})
		if err == nil && doubt != "" {
			err = stream.Send(&glassboxv1.GetVolumeLogResponse{SessionId: writer.Session, Doubt: doubt})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// changes shows what a writer's record says of a volume, and returns why that may not be all.
func (s *Service) changes(ctx context.Context, v volumes.Volume, writer volumes.Writer, show func(record.Event, *glassboxv1.DiskChange) error) (doubt string, _ error) {
	id, _ := record.ParseStreamID(writer.Session) // a bad one is not found below
	info, err := s.Records.Info(id)
	switch {
	case err != nil || info.Tenant != v.Tenant:
		return "its record cannot be read", nil
	case writer.Unsettled && !info.Closed:
		return "it still has the volume, whose changes are recorded when it closes", nil
	}
	doubt, erased := "its record has no reading of the volume", false
	for e, err := range s.Records.Events(id, writer.From) {
		var detail glassboxv1.Detail
		switch {
		case errors.Is(err, ledger.ErrDamaged):
			return "its record is damaged", nil
		case err != nil || ctx.Err() != nil:
			return "", errors.Join(err, ctx.Err())
		case e.Kind != event.DiskChange && e.Kind != event.DiskScan:
		case e.State != record.Present || proto.Unmarshal(e.Detail, &detail) != nil:
			erased = true
		case detail.GetDiskChange().GetVolume() == v.Name:
			if err := show(e, detail.GetDiskChange()); err != nil {
				return "", err
			}
		case detail.GetDiskScan().GetVolume() == v.Name:
			if doubt = detail.GetDiskScan().GetMessage(); doubt != "" {
				doubt = "the volume was not read in full: " + doubt
			}
		}
	}
	if erased {
		return "details of its record are erased", nil
	}
	return doubt, nil
}
