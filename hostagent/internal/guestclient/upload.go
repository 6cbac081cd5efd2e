package guestclient

import (
	"context"
	"fmt"
	"slices"

	"github.com/glassbox/glassbox/internal/guestwire"
	guestv1 "github.com/glassbox/glassbox/proto/glassbox/guest/v1"
)

// Upload is files on their way into the guest.
type Upload struct {
	stream *stream
	// answered is closed once answer is set. An early one is a refusal.
	answered chan struct{}
	answer   error
}

// Upload starts a transfer. Close must be called.
func (c *Client) Upload(ctx context.Context, request *guestv1.Upload) (*Upload, error) {
	s, err := c.open(ctx, &guestv1.WorkRequest{Request: &guestv1.WorkRequest_Upload{Upload: request}})
	if err != nil {
		return nil, err
	}
	u := &Upload{stream: s, answered: make(chan struct{})}
	go func() {
		u.answer = s.status()
		s.interrupt()
		close(u.answered)
	}()
	return u, nil
}

// Next begins an entry; Write then sends a regular file's content.
func (u *Upload) Next(entry *guestv1.FileEntry) error {
	return u.send(&guestv1.FilePart{Part: &guestv1.FilePart_Entry{Entry: entry}})
}

func (u *Upload) Write(data []byte) (written int, err error) {
	for chunk := range slices.Chunk(data, guestwire.ChunkBytes) {
		if err := u.send(&guestv1.FilePart{Part: &guestv1.FilePart_Data{Data: chunk}}); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}

// Finish returns once the guest has everything.
func (u *Upload) Finish() error {
	// Whatever stops this also ends the wait below, with the better error.
	_ = u.stream.Send(&guestv1.FilePart{Part: &guestv1.FilePart_End{End: &guestv1.Nothing{}}})
	<-u.answered
	return u.answer
}

// Close abandons what is not finished.
func (u *Upload) Close() {
	u.stream.close()
	<-u.answered
}

func (u *Upload) send(part *guestv1.FilePart) error {
	select {
	case <-u.answered:
	default:
		if u.stream.Send(part) == nil {
			return nil
		}
		<-u.answered
	}
	if u.answer == nil {
		return fmt.Errorf("%w: an upload succeeded before its end", ErrGarbage)
	}
	return u.answer
}
