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
	var done, total int64
	return receive(ctx, func(ctx context.Context) (*connect.ServerStreamForClient[glassboxv1.SalvageResponse], error) {
		return c.Files.Salvage(ctx, request)
	}, func(message *glassboxv1.SalvageResponse) error {
		done, total = done+int64(len(message.GetData())), max(total, int64(message.GetSize()))
		if progress != nil {
			progress(done, total)
		}
		return write(w, message.GetData())
	})
}
