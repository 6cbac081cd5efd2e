package glassbox

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

var errNoSnapshot = errors.New("a fork needs a snapshot's id")

// CreateSnapshot saves a session's memory and disk, and the session goes on.
// The snapshot is kept for lifetime, or with zero for the tenant's default.
func (c *Client) CreateSnapshot(ctx context.Context, sessionID string, lifetime time.Duration) (*glassboxv1.CreateSnapshotResponse, error) {
	request := &glassboxv1.CreateSnapshotRequest{SessionId: sessionID}
	if lifetime != 0 {
		request.Lifetime = durationpb.New(lifetime)
	}
	return c.Snapshots.CreateSnapshot(ctx, request)
}

// Fork is CreateSession for a session that begins as a snapshot's was. The request may be nil.
func (c *Client) Fork(ctx context.Context, snapshotID string, request *glassboxv1.CreateSessionRequest) (*glassboxv1.CreateSessionResponse, error) {
	forking := &glassboxv1.CreateSessionRequest{}
	proto.Merge(forking, request)
	if forking.Snapshot = snapshotID; snapshotID == "" {
		return nil, errNoSnapshot
	}
	return c.CreateSession(ctx, forking)
}
