//go:build linux

package hostagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/glassbox/glassbox/collectors/disk"
	"github.com/glassbox/glassbox/hostagent/internal/image"
	"github.com/glassbox/glassbox/internal/event"
)

// saving is a wish for an image, and once the session is done, what came of it.
type saving struct {
	dir      string
	defaults ImageDefaults
	made     *image.Manifest
	err      error
}

// SaveOnClose has the session's close write its files as a new image in dir, which must
// not exist, with defaults laid over its own image's. Call it once, just before Close; wait
// returns after that. The record then names the image's digest, in an api.call of SaveImage.
func (s *Session) SaveOnClose(dir string, defaults ImageDefaults) (wait func() (ImageInfo, error)) {
	wish := &saving{dir: dir, defaults: defaults.Over(s.disk.defaults)}
	if s.admit() == nil {
		s.disk.saving.Store(wish)
		s.work.Done()
	}
	return func() (ImageInfo, error) {
		<-s.done
		switch {
		case wish.err != nil:
			return ImageInfo{}, wish.err
		case wish.made == nil:
			return ImageInfo{}, fmt.Errorf("no image was saved: %s", cmp.Or(s.disk.missing, "the session had already ended: "+s.cause.Error()))
		case s.err != nil:
			return ImageInfo{}, errors.Join(fmt.Errorf("no image was kept, for its record is not sealed: %w", s.err), os.RemoveAll(dir))
		}
		return describe(wish.made, nil)
	}
}

// saveImage comes after the disk's changes are recorded, and only if all of them are.
func (s *Session) saveImage(ctx context.Context, reading disk.Reading) {
	wish := s.disk.saving.Load()
	if wish == nil || s.disk.missing != "" {
		return
	}
	if failed(s.summary.GetReason()) {
		wish.err = fmt.Errorf("no image was saved: %w", s.cause)
		return
	}
	wish.made, wish.err = image.Save(ctx, wish.dir, image.Session{
		Walk:     func(visit func(disk.File) error) error { return disk.Walk(ctx, reading, visit) },
		Defaults: wish.defaults, Authorities: s.gateway.Authorities(), Secrets: reading.Mask,
	})
	seen := called("SaveImage", "")
	if seen.Outcome = outcome(wish.err == nil); wish.err == nil {
		seen.Detail.GetApiCall().Target = fmt.Sprintf("sha256:%x", wish.made.Digest)
	}
	_ = s.record.append(event.SourceAPI, seen) // wait sees a ledger fail
}
