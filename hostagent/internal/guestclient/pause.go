package guestclient

import (
	"context"
	"crypto/rand"
	"time"

	guestv1 "github.com/glassbox/glassbox/proto/glassbox/guest/v1"
)

// Pause stops the workload, writes the disk out, and hangs up the work channel.
func (c *Client) Pause(ctx context.Context) error {
	if err := c.meetAgent(ctx); err != nil {
		return err
	}
	if err := c.ask(ctx, &guestv1.ControlRequest{Request: &guestv1.ControlRequest_Pause{Pause: &guestv1.Nothing{}}}); err != nil {
		return err
	}
	c.work.Close()
	return c.AwaitHangUp(ctx)
}

// meetAgent returns once the agent has answered on this connection. One that has
// had no work may not have noticed it yet, and would then never see it close.
func (c *Client) meetAgent(ctx context.Context) error {
	// No command has the number 0, so nothing is steered.
	s, err := c.open(ctx, &guestv1.WorkRequest{Request: &guestv1.WorkRequest_Steer{Steer: &guestv1.Steer{}}})
	if err != nil {
		return err
	}
	defer s.close()
	return s.receive(&guestv1.Status{})
}

// AwaitHangUp returns once the guest has seen one more of its channels close.
func (c *Client) AwaitHangUp(ctx context.Context) error {
	return c.ask(ctx, &guestv1.ControlRequest{Request: &guestv1.ControlRequest_AwaitHangUp{AwaitHangUp: &guestv1.Nothing{}}})
}

// Resume gives a guest that was paused the time and fresh randomness, and lets its workload go on.
func (c *Client) Resume(ctx context.Context) error {
	// A guest that has just been restored is slow to answer, which would set its clock late.
	if _, err := c.Throttled(ctx); err != nil {
		return err
	}
	entropy := make([]byte, 64)
	rand.Read(entropy)
	return c.ask(ctx, &guestv1.ControlRequest{Request: &guestv1.ControlRequest_Resume{Resume: &guestv1.Resume{
		UnixNano: time.Now().UnixNano(), Entropy: entropy,
	}}})
}
