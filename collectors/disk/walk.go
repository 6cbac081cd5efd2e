//go:build linux

package disk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/erofs/go-erofs"
	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/collectors/disk/internal/debugfs"
)

// File is what the workload saw under one path.
type File struct {
	Path string
	// Mode is as stat(2) gives it, and the ids are the workload's.
	Mode, UID, GID uint32
	Modified       time.Time
	// Inode is shared by hard links, and is 0 for a file that the session left as the image has it.
	Inode uint32
	// Target is a symbolic link's.
	Target string
	// Copy writes a regular file's Size bytes. It works only during the visit.
	Size int64
	Copy func(io.Writer) error
}

// Walk visits all of a frozen disk merged with its root image, each folder before its entries.
// Unlike Read, it leaves nothing out: what cannot be read ends it. Bounding the bytes copied is up to visit.
func Walk(ctx context.Context, reading Reading, visit func(File) error) (err error) {
	if !reading.Frozen {
		return errors.New("the disk was not frozen")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, usual.time, fmt.Errorf("the reading took more than %v", usual.time))
	defer cancel()
	c := newComparison(reading, usual, nil)
	if err := c.start(ctx); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, c.disk.Close()) }()
	top, err := c.top(1, false)
	if err != nil {
		return err
	}
	return c.walk(ctx, "/", top, visit)
}

func (c *comparison) walk(ctx context.Context, path string, f *file, visit func(File) error) error {
	if ctx.Err() != nil || f == nil {
		return context.Cause(ctx)
	}
	if len(path) > c.left.longestPath {
		return fmt.Errorf("a path is longer than %d bytes", c.left.longestPath)
	}
	seen, err := c.describe(path, f)
	if err = cmp.Or(err, c.open(f)); err != nil {
		return fmt.Errorf("%s: %w", debugfs.Excerpt(c.Mask, path), err)
	}
	if err := visit(seen); err != nil {
		return err
	}
	names, err := c.names(nil, f)
	if err != nil {
		return err
	}
	for _, name := range names {
		child, err := c.child(f, name)
		if err == nil {
			err = c.walk(ctx, strings.TrimSuffix(path, "/")+"/"+name, child, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) describe(path string, f *file) (seen File, err error) {
	if f.is(unix.S_IFLNK) {
		if err := c.examine(f); err != nil {
			return seen, err
		}
	}
	seen = File{
		Path: path, Mode: f.Mode, UID: unshift(f.UID), GID: unshift(f.GID), Inode: f.Inode, Target: f.target,
		Size: f.Size, Copy: func(to io.Writer) error { return c.copy(to, f) },
	}
	// Times matter: Python compiles a module again if its source's has changed.
	if f.Inode != 0 {
		seen.Modified, err = c.disk.Modified(f.Inode)
		return seen, err
	}
	info, err := c.root.Lstat(f.lower)
	if err == nil {
		seen.Modified = time.Unix(int64(info.Sys().(*erofs.Stat).Mtime), 0)
	}
	return seen, err
}
