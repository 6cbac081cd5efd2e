//go:build linux

package sessions

import (
	"context"
	"strings"
	"time"

	"github.com/glassbox/glassbox/api/internal/output"
	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// findOutput is findExecution, for one whose output is still kept.
func (s *Service) findOutput(ctx context.Context, id string) (*execution, error) {
	e, err := s.findExecution(ctx, id)
	if err != nil || e.running != nil {
		return e, err
	}
	sessionID, _, _ := strings.Cut(id, "-")
	row, err := s.findStored(ctx, sessionID)
	if err != nil {
		return nil, err
	}
	if erased, err := s.parts.Store.Erased(ctx, id); err != nil {
		return nil, err
	} else if erased {
		return nil, problem.OutputExpired.Errorf("this output was erased")
	}
	retention, expired := s.parts.Config.GetOutput().GetRetention().AsDuration(), row.OutputExpired
	if closed := row.GetCloseTime(); !expired && closed != nil && time.Since(closed.AsTime()) > retention {
		holds, err := s.parts.Records.Holds(row.GetTenant())
		if err != nil {
			return nil, err
		}
		stream, _ := record.ParseStreamID(sessionID) // it is a stored session's
		expired = !holds.Cover(stream)
	}
	if expired {
		return nil, problem.OutputExpired.Errorf("output is kept for %v after its session's end; the result has its digest", retention)
	}
	return e, nil
}

// follow sends output from the offsets on, and then the result.
func (e *execution) follow(ctx context.Context, stdoutAt, stderrAt uint64, send func(*glassboxv1.StreamOutputResponse) error) error {
	const chunk = 128 << 10
	for ctx.Err() == nil {
		// Both come before the reads, so that no write can fall between.
		result := e.view().GetResult()
		var grown <-chan struct{}
		if e.spool != nil {
			grown = e.spool.Grown()
		}
		idle := true
		for stream, at := range [...]*uint64{output.Stdout: &stdoutAt, output.Stderr: &stderrAt} {
			data, err := e.output.Read(e.number, output.Stream(stream), *at, chunk)
			if err != nil {
				return err
			}
			if len(data) == 0 {
				continue
			}
			idle, *at = false, *at+uint64(len(data))
			message := &glassboxv1.StreamOutputResponse{Output: &glassboxv1.StreamOutputResponse_Stdout{Stdout: data}, StdoutOffset: stdoutAt, StderrOffset: stderrAt}
			if output.Stream(stream) == output.Stderr {
				message.Output = &glassboxv1.StreamOutputResponse_Stderr{Stderr: data}
			}
			if err := send(message); err != nil {
				return err
			}
		}
		if idle && result != nil {
			return send(&glassboxv1.StreamOutputResponse{Output: &glassboxv1.StreamOutputResponse_Result{Result: result}, StdoutOffset: stdoutAt, StderrOffset: stderrAt})
		}
		if idle {
			select {
			case <-grown:
			case <-e.done:
			case <-ctx.Done():
			}
		}
	}
	return context.Cause(ctx)
}
