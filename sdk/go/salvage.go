package glassbox

import (
	"context"
	"io"

	"connectrpc.com/connect"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Salvage writes to w a tar file of what a paused session has written, also of
// one that cannot be resumed. progress, if not nil, is told how many of its bytes have come.
func (c *Client) Salvage(ctx context.Context, request *glassboxv1.SalvageRequest, w io.Writer, progress func(done, total int64)) error {
	return receive(ctx, func(ctx context.Context) (*connect.ServerStreamForClient[glassboxv1.SalvageResponse], error) {
		return c.Files.Salvage(ctx, request)
	}, tarTo[*glassboxv1.SalvageResponse](w, progress))
}

// SalvageSnapshot is Salvage for a snapshot, also one that cannot be forked.
func (c *Client) SalvageSnapshot(ctx context.Context, request *glassboxv1.SalvageSnapshotRequest, w io.Writer, progress func(done, total int64)) error {
	return receive(ctx, func(ctx context.Context) (*connect.ServerStreamForClient[glassboxv1.SalvageSnapshotResponse], error) {
		return c.Snapshots.SalvageSnapshot(ctx, request)
	}, tarTo[*glassboxv1.SalvageSnapshotResponse](w, progress))
}

type tarPiece interface {
	GetSize() uint64
	GetData() []byte
}

func tarTo[Piece tarPiece](w io.Writer, progress func(done, total int64)) func(Piece) error {
	var done, total int64
	return func(message Piece) error {
		done, total = done+int64(len(message.GetData())), max(total, int64(message.GetSize()))
		if progress != nil {
			progress(done, total)
		}
		return write(w, message.GetData())
	}
}
