//go:build linux

package disk

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"io"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/guestwire"
	"github.com/glassbox/glassbox/internal/mask"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	defaultKeepBytes = 64 << 20
	// chunkBytes is the most that one disk.content event holds.
	chunkBytes = 64 << 10
)

// examine fills in a file's digest, or a link's target.
func (c *comparison) examine(f *file) (err error) {
	switch {
	case f.loaded, f.digest != nil:
	case f.is(unix.S_IFLNK) && f.Inode == 0:
		f.target, err = c.root.ReadLink(f.lower)
	case f.is(unix.S_IFLNK):
		f.target, err = c.disk.Target(f.Entry)
	case f.is(unix.S_IFREG):
		f.digest, err = c.hash(f)
	}
	return err
}

func (c *comparison) hash(f *file) ([]byte, error) {
	if known := c.digests[f.Inode]; known != nil {
		return known, nil
	}
	if err := c.afford(f); err != nil {
		return nil, err
	}
	hash := sha256.New()
	if err := c.copy(hash, f); err != nil {
		return nil, err
	}
	digest := hash.Sum(nil)
	if f.Inode != 0 {
		c.digests[f.Inode] = digest
	}
	return digest, nil
}

// afford charges a file's hashing to the bounds. Holes have a bound of their
// own, so that a few sparse files cannot use up what real ones need.
func (c *comparison) afford(f *file) error {
	var holes int64
	if f.Inode != 0 && f.Size > chunkBytes {
		allocated, err := c.disk.Allocated(f.Inode)
		if err != nil {
			return err
		}
		holes = max(0, f.Size-allocated)
	}
	if holes > c.left.holes {
		return errors.New("not hashed: too much of it is holes")
	}
	if f.Size > c.left.hashed {
		return errors.New("not hashed: the disk has too much to hash")
	}
	c.left.holes, c.left.hashed = c.left.holes-holes, c.left.hashed-f.Size
	return nil
}

func (c *comparison) copy(to io.Writer, f *file) error {
	if f.Size == 0 {
		return nil
	}
	if f.Inode != 0 {
		return c.disk.Copy(to, f.Entry)
	}
	content, err := c.root.Open(f.lower)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(to, content)
	return err
}

// reserve reports whether a file is to be kept, or else why not if policy asks for it.
func (c *comparison) reserve(path string, f *file) (bool, string) {
	if folders := c.Evidence.GetKeep(); len(folders) == 0 || !guestwire.Within(folders, path) {
		return false, ""
	}
	if uint64(f.Size) > cmp.Or(c.Evidence.GetMaxKeepBytes(), defaultKeepBytes)-*c.Kept {
		return false, "not kept: it would pass evidence.max_keep_bytes"
	}
	*c.Kept += uint64(f.Size)
	return true, ""
}

// keep emits a file's contents. They are masked before they are cut, so that no cut hides a secret.
func (c *comparison) keep(path string, f *file) error {
	chunks := &chunker{path: path, emit: c.emit}
	cut := bufio.NewWriterSize(chunks, chunkBytes)
	masker := &mask.Writer{To: cut, Set: func() *mask.Set { return c.Mask }}
	if err := c.copy(io.MultiWriter(&chunks.original, masker), f); err != nil {
		return err
	}
	return errors.Join(masker.Flush(), cut.Flush())
}

// chunker makes events of a masked stream. From where that departs from the
// original, they are marked as masked.
type chunker struct {
	path     string
	emit     func(event.Observation) error
	offset   uint64
	original bytes.Buffer
	masked   bool
}

func (c *chunker) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, chunkBytes) {
		if c.masked = c.masked || !bytes.Equal(chunk, c.original.Next(len(chunk))); c.masked {
			c.original.Reset()
		}
		content := &glassboxv1.DiskContent{Path: []byte(c.path), Offset: c.offset, Data: bytes.Clone(chunk)}
		c.offset += uint64(len(chunk))
		err := c.emit(event.Observation{Kind: event.DiskContent, Outcome: event.Success, Detail: &glassboxv1.Detail{
			Masked: c.masked, Body: &glassboxv1.Detail_DiskContent{DiskContent: content},
		}})
		if err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
