//go:build linux

package sessions

import (
	"cmp"
	"context"
	"errors"
	"io"

	"connectrpc.com/connect"

	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/hostagent"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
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
	_, err = io.CopyBuffer(salvageSender{stream}, io.NewSectionReader(packed, 0, int64(packed.Size)), make([]byte, 256<<10))
	return err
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

type salvageSender struct {
	stream *connect.ServerStream[glassboxv1.SalvageResponse]
}

func (s salvageSender) Write(data []byte) (int, error) {
	return len(data), s.stream.Send(&glassboxv1.SalvageResponse{Data: data})
}
