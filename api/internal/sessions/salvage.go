//go:build linux

package sessions

import (
	"cmp"
	"context"
	"errors"
	"io"

	"connectrpc.com/connect"

	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/api/internal/trail"
	"github.com/glassbox/glassbox/hostagent"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

// Salvage implements FileService.
func (s *Service) Salvage(ctx context.Context, request *glassboxv1.SalvageRequest, stream *connect.ServerStream[glassboxv1.SalvageResponse]) error {
	packed, err := s.salvagePaused(ctx, request.GetSessionId(), cmp.Or(request.GetPath(), "/"))
	if errors.Is(err, hostagent.ErrCannotSalvage) {
		return problem.CannotResume.Errorf("%v", err)
	} else if err != nil {
		return err
	}
	defer packed.Close()
	if err := stream.Send(&glassboxv1.SalvageResponse{Size: packed.Size, Entries: packed.Entries}); err != nil {
		return err
	}
	return sendSalvaged(packed, func(data []byte) error { return stream.Send(&glassboxv1.SalvageResponse{Data: data}) })
}

// salvagePaused gives up the session's turn before anything is sent, so that a slow reader holds up nothing.
func (s *Service) salvagePaused(ctx context.Context, id, path string) (*hostagent.Salvaged, error) {
	live, asleep, release, err := s.settled(ctx, id)
	if err != nil {
		return nil, err
	}
	defer release()
	switch {
	case live != nil:
		return nil, problem.SessionRunning.Errorf("the session is not paused; download its files with `glassbox cp`, or pause it first")
	case asleep == nil:
		return nil, s.ended(ctx, id)
	}
	packed, err := asleep.disk.Salvage(ctx, path)
	return packed, s.afterFailure(ctx, asleep, err)
}

// SalvageSnapshot implements SnapshotService.
func (s *Service) SalvageSnapshot(ctx context.Context, request *glassboxv1.SalvageSnapshotRequest, stream *connect.ServerStream[glassboxv1.SalvageSnapshotResponse]) error {
	packed, err := s.salvageSnapshot(ctx, request.GetSnapshotId(), cmp.Or(request.GetPath(), "/"))
	if err == nil {
		defer packed.Close()
	} else if errors.Is(err, hostagent.ErrCannotSalvage) || errors.Is(err, hostagent.ErrCannotFork) {
		err = problem.CannotFork.Errorf("%v", err)
	}
	if err := trail.Call(ctx, s.parts.Records, glassboxv1connect.SnapshotServiceSalvageSnapshotProcedure, request.GetSnapshotId(), explain(err)); err != nil {
		return err
	}
	if err := stream.Send(&glassboxv1.SalvageSnapshotResponse{Size: packed.Size, Entries: packed.Entries}); err != nil {
		return err
	}
	return sendSalvaged(packed, func(data []byte) error { return stream.Send(&glassboxv1.SalvageSnapshotResponse{Data: data}) })
}

func (s *Service) salvageSnapshot(ctx context.Context, id, path string) (*hostagent.Salvaged, error) {
	about, err := s.findSnapshot(ctx, id)
	if err != nil {
		return nil, err
	}
	from, err := s.parts.Host.OpenSnapshot(s.parts.Records, about)
	if err != nil {
		return nil, err
	}
	// No session's turn bounds how many disks are decrypted at once.
	select {
	case s.salvaging <- struct{}{}:
		defer func() { <-s.salvaging }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	return from.Salvage(ctx, s.parts.Config.Tenant(about.GetTenant()).GetPolicy(), path)
}

func sendSalvaged(packed *hostagent.Salvaged, send salvageSender) error {
	_, err := io.CopyBuffer(send, io.NewSectionReader(packed, 0, int64(packed.Size)), make([]byte, 256<<10))
	return err
}

type salvageSender func(data []byte) error

func (send salvageSender) Write(data []byte) (int, error) { return len(data), send(data) }
