package guestclient

import (
	"context"
	"syscall"

	guestv1 "github.com/glassbox/glassbox/proto/glassbox/guest/v1"
)

// Mount mounts a volume's drive. A *Refusal is the guest's reason for not doing so.
func (c *Client) Mount(ctx context.Context, drive int, path string, readOnly bool) error {
	// The agent makes the folder, so that the sensor accounts for it.
	made, err := c.Files(ctx, &guestv1.FileRequest{Path: []byte(path), Operation: &guestv1.FileRequest_Mkdir{Mkdir: &guestv1.Nothing{}}})
	if err != nil {
		return err
	}
	defer made.Close()
	if _, _, err := made.Next(); err != nil {
		return err
	}
	var reply guestv1.ControlReply
	err = c.exchange(ctx, &guestv1.ControlRequest{Request: &guestv1.ControlRequest_Mount{Mount: &guestv1.Mount{
		Drive: uint32(drive), Path: path, ReadOnly: readOnly,
	}}}, &reply)
	if reply.GetError() != "" {
		return refusal(&guestv1.Status{Errno: uint32(syscall.EINVAL), Message: []byte(reply.GetError())})
	}
	return err
}
