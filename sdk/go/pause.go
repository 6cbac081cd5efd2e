package glassbox

import (
	"context"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// PauseSession saves a session to the server's disk, and frees its memory and
// CPU. Any call that needs its VM resumes it.
func (c *Client) PauseSession(ctx context.Context, sessionID string) (*glassboxv1.PauseSessionResponse, error) {
	return c.Sessions.PauseSession(ctx, &glassboxv1.PauseSessionRequest{SessionId: sessionID})
}

// ResumeSession returns when a session is ready for work. The secrets are set
// before its workload goes on: a server that has restarted has none of the earlier ones.
func (c *Client) ResumeSession(ctx context.Context, sessionID string, secrets ...*glassboxv1.Secret) (*glassboxv1.ResumeSessionResponse, error) {
	return c.Sessions.ResumeSession(ctx, &glassboxv1.ResumeSessionRequest{SessionId: sessionID, Secrets: secrets})
}
