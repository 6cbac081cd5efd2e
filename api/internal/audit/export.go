package audit

import (
	"context"

	"connectrpc.com/connect"

	"github.com/glassbox/glassbox/api/internal/problem"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// ExportEvents is not served yet.
func (s *Service) ExportEvents(context.Context, *glassboxv1.ExportEventsRequest, *connect.ServerStream[glassboxv1.ExportEventsResponse]) error {
	return problem.Internal.Errorf("not served yet")
}
