//go:build linux

package hostagent

import (
	"context"
	"io"

	"github.com/glassbox/glassbox/hostagent/internal/guestclient"
	"github.com/glassbox/glassbox/internal/event"
	guestv1 "github.com/glassbox/glassbox/proto/glassbox/guest/v1"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Upload puts files into the session, making missing parents, and records
// each with its digest. A file that does not arrive whole replaces nothing.
func (s *Session) Upload(ctx context.Context, files Files) error {
	ctx, release := s.bound(ctx)
	defer release()
	rules := s.policy.GetFiles()
	upload, err := s.guest.Upload(ctx, &guestv1.Upload{Within: rules.GetWritable()})
	if err != nil {
		return s.guestError(ctx, err)
	}
	defer upload.Close()

	allowance := s.newBudget("files.max_upload_bytes", rules.GetMaxUploadBytes())
	var last string
	err = files(func(file File) error {
		last = file.Path
		return s.send(ctx, upload, allowance, file)
	})
	if err == nil {
		err = s.guestError(ctx, upload.Finish())
	}
	if err != nil {
		return s.recordTransfer(ctx, event.FileUpload, &glassboxv1.Transfer{Path: []byte(last)}, err)
	}
	return s.note(ctx, true)
}

// send records an attempt: the guest answers once, for the whole upload.
func (s *Session) send(ctx context.Context, upload *guestclient.Upload, allowance *budget, file File) error {
	path, err := cleanPath(file.Path)
	if err != nil {
		return err
	}
	if err := allowance.countEntry(); err != nil {
		return err
	}
	entry := &guestv1.FileEntry{Path: []byte(path), Mode: file.Mode, SymlinkTarget: []byte(file.SymlinkTarget)}
	if !file.Modified.IsZero() {
		entry.ModifiedUnixNano = file.Modified.UnixNano()
	}
	transfer := &glassboxv1.Transfer{Path: entry.GetPath(), Mode: file.Mode, SymlinkTarget: entry.GetSymlinkTarget()}
	if err := upload.Next(entry); err != nil {
		return s.guestError(ctx, err)
	}
	if file.isRegular() {
		counted := newTally()
		toGuest := writerFunc(func(data []byte) (int, error) {
			written, err := upload.Write(data)
			return written, s.guestError(ctx, err)
		})
		if _, err := io.Copy(io.MultiWriter(allowance, counted, toGuest), file.Content); err != nil {
			return err
		}
		transfer.Content = counted.content()
	}
	return s.note(ctx, false, transferred(event.FileUpload, event.Attempt, transfer))
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }
