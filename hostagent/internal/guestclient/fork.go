package guestclient

import (
	"context"

	guestv1 "github.com/glassbox/glassbox/proto/glassbox/guest/v1"
)

// Fork gives a paused guest another session's hostname and authorities, before Resume.
func (c *Client) Fork(ctx context.Context, hostname string, authorities []byte) error {
	return c.ask(ctx, &guestv1.ControlRequest{Request: &guestv1.ControlRequest_Fork{Fork: &guestv1.Fork{Hostname: hostname, Authorities: authorities}}})
}
