//go:build linux

package hostagent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/glassbox/glassbox/hostagent/internal/guestclient"
	"github.com/glassbox/glassbox/internal/event"
	guestv1 "github.com/glassbox/glassbox/proto/glassbox/guest/v1"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// File is a regular file, folder or symbolic link that crosses the border.
type File struct {
	// Path is absolute, in the guest.
	Path string
	// Mode is the type and permission bits, as in stat(2).
	Mode          uint32
	SymlinkTarget string
	Modified      time.Time
	// Content is read to its end, for a regular file.
	Content io.Reader
}

// Files calls visit for each file, folders before what they hold, and returns
// the first error.
type Files func(visit func(File) error) error

// Upload puts files into the session, making missing parents, and records
// each with its digest. A file that does not arrive whole replaces nothing.
func (s *Session) Upload(ctx context.Context, files Files) error {
	if err := s.admit(); err != nil {
		return err
	}
	defer s.work.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.stopped, cancel)()
	upload, err := s.guest.Upload(ctx, &guestv1.Upload{})
	if err != nil {
		return s.transferError(ctx, err)
	}
	defer upload.Close()

	var last string
	err = files(func(file File) error {
		last = file.Path
		return s.send(ctx, upload, file)
	})
	if err == nil {
		err = s.transferError(ctx, upload.Finish())
	}
	if err != nil && last != "" {
		_ = s.record.append(event.SourceAPI, transferred(event.FileUpload, event.Failure, &glassboxv1.Transfer{
			Path: []byte(last), Message: text(err.Error()),
		}))
	}
	if failure := s.record.Sync(); failure != nil {
		return ledgerFailure(failure)
	}
	return err
}

// send records an attempt: the guest answers once, for the whole upload.
func (s *Session) send(ctx context.Context, upload *guestclient.Upload, file File) error {
	if err := checkPath(file.Path); err != nil {
		return err
	}
	entry := &guestv1.FileEntry{Path: []byte(path.Clean(file.Path)), Mode: file.Mode, SymlinkTarget: []byte(file.SymlinkTarget)}
	if !file.Modified.IsZero() {
		entry.ModifiedUnixNano = file.Modified.UnixNano()
	}
	transfer := &glassboxv1.Transfer{Path: entry.GetPath(), Mode: file.Mode, SymlinkTarget: entry.GetSymlinkTarget()}
	if err := upload.Next(entry); err != nil {
		return s.transferError(ctx, err)
	}
	if file.Mode&syscall.S_IFMT == syscall.S_IFREG {
		counted := newTally()
		toGuest := writerFunc(func(data []byte) (int, error) {
			written, err := upload.Write(data)
			return written, s.transferError(ctx, err)
		})
		if _, err := io.Copy(io.MultiWriter(counted, toGuest), file.Content); err != nil {
			return err
		}
		transfer.Content = counted.content()
	}
	return s.record.append(event.SourceAPI, transferred(event.FileUpload, event.Attempt, transfer))
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func checkPath(name string) error {
	if !path.IsAbs(name) || strings.ContainsRune(name, 0) {
		return fmt.Errorf("%q is not an absolute path: %w", name, syscall.EINVAL)
	}
	return nil
}

// transferError tells a refusal or a caller's leaving from a broken guest.
func (s *Session) transferError(ctx context.Context, err error) error {
	if refusal := (*guestclient.Refusal)(nil); err == nil || errors.As(err, &refusal) {
		return err
	}
	if ctx.Err() != nil && s.stopped.Err() == nil {
		return context.Cause(ctx)
	}
	return s.lose(err)
}

func transferred(kind, outcome string, transfer *glassboxv1.Transfer) event.Observation {
	return event.Observation{Kind: kind, Outcome: outcome, Detail: &glassboxv1.Detail{
		Body: &glassboxv1.Detail_Transfer{Transfer: transfer},
	}}
}
