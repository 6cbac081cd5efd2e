package glassbox

import (
	"context"
	"iter"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// VolumeLog yields what each session changed in a volume, newest session first:
// at or below path, or with none everywhere. An error ends the sequence.
func (c *Client) VolumeLog(ctx context.Context, name, path string) iter.Seq2[*glassboxv1.GetVolumeLogResponse, error] {
	return func(yield func(*glassboxv1.GetVolumeLogResponse, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := c.Volumes.GetVolumeLog(ctx, &glassboxv1.GetVolumeLogRequest{Name: name, Path: []byte(path)})
		if err != nil {
			yield(nil, err)
			return
		}
		defer stream.Close()
		for stream.Receive() {
			if !yield(stream.Msg(), nil) {
				cancel() // or else Close would read the rest
				return
			}
		}
		if err := stream.Err(); err != nil {
			yield(nil, err)
		}
	}
}
