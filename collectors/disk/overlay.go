//go:build linux

package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/erofs/go-erofs"
	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/collectors/disk/internal/debugfs"
)

// How overlayfs marks a folder that hides the one below, or was renamed from another.
const (
	opaqueAttribute   = "trusted.overlay.opaque"
	redirectAttribute = "trusted.overlay.redirect"
)

type rootImage interface {
	fs.ReadDirFS
	fs.ReadLinkFS
}

// file is what the workload sees under one name. A nil one does not exist.
type file struct {
	// Entry has no inode for a file that only the root image holds.
	debugfs.Entry
	// lower is that file's path in the image, or the folder there that shows through this one.
	lower string
	// upper is a folder's own entries, once it has been opened.
	upper []debugfs.Entry

	// The template's disk is read whole, before the session's is opened.
	loaded   bool
	children map[string]*file
	digest   []byte
	target   string
}

func (f *file) is(kind uint32) bool { return f != nil && f.Mode&unix.S_IFMT == kind }

// layers merges the open disk with the root image, as overlayfs does.
type layers struct {
	root   rootImage
	disk   *debugfs.Reader
	listed debugfs.Allowance
	// These are by inode, and so hold for one disk.
	folders, whiteouts map[uint32]bool
}

// top opens a disk and returns the workload's root on it.
func (c *comparison) top(disk int, replay bool) (*file, error) {
	c.folders, c.whiteouts, c.digests = map[uint32]bool{}, map[uint32]bool{}, map[uint32][]byte{}
	if err := c.disk.Open(disk, replay); err != nil {
		return nil, err
	}
	entries, err := c.disk.List(debugfs.RootInode, &c.listed)
	if err != nil {
		return nil, err
	}
	entry, _ := named(entries, "upper")
	if top := (&file{Entry: entry, lower: "."}); top.is(unix.S_IFDIR) {
		return top, nil
	}
	return nil, fmt.Errorf("%w: it has no upper layer", debugfs.ErrCorrupt)
}

func named(entries []debugfs.Entry, name string) (debugfs.Entry, bool) {
	at, found := slices.BinarySearchFunc(entries, name, func(e debugfs.Entry, name string) int { return strings.Compare(e.Name, name) })
	if !found {
		return debugfs.Entry{}, false
	}
	return entries[at], true
}

// load reads all that the open disk holds of f, so that f outlasts it.
func (c *comparison) load(f *file) (err error) {
	if f == nil || f.Inode == 0 {
		return nil
	}
	if err := errors.Join(c.examine(f), c.open(f)); err != nil {
		return err
	}
	f.children = map[string]*file{}
	for _, entry := range f.upper {
		if f.children[entry.Name], err = c.child(f, entry.Name); err == nil {
			err = c.load(f.children[entry.Name])
		}
		if err != nil {
			return err
		}
	}
	f.loaded = true
	return nil
}

// open lists a folder's own entries.
func (l *layers) open(f *file) (err error) {
	if !f.is(unix.S_IFDIR) || f.Inode == 0 || f.loaded {
		return nil
	}
	if l.folders[f.Inode] {
		return fmt.Errorf("%w: a folder has two names", debugfs.ErrCorrupt)
	}
	l.folders[f.Inode] = true
	f.upper, err = l.disk.List(f.Inode, &l.listed)
	return err
}

// names returns those under which two open folders may differ, in order.
func (l *layers) names(before, after *file) (names []string, _ error) {
	sameBelow := before.is(unix.S_IFDIR) && after.is(unix.S_IFDIR) && before.lower == after.lower
	for _, f := range []*file{before, after} {
		if !f.is(unix.S_IFDIR) {
			continue
		}
		for _, entry := range f.upper {
			names = append(names, entry.Name)
		}
		if f.lower == "" || sameBelow {
			continue
		}
		entries, err := l.root.ReadDir(f.lower)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// child looks a name up in an open folder.
func (l *layers) child(folder *file, name string) (*file, error) {
	if !folder.is(unix.S_IFDIR) {
		return nil, nil
	}
	entry, onDisk := named(folder.upper, name)
	f := &file{Entry: entry}
	switch {
	case !onDisk:
		return l.below(folder.lower, name)
	case folder.loaded:
		return folder.children[name], nil
	case f.is(unix.S_IFCHR):
		if gone, err := l.isWhiteout(f.Inode); gone || err != nil {
			return nil, err
		}
	case f.is(unix.S_IFDIR):
		return f, l.merge(f, folder.lower)
	}
	return f, nil
}

func (l *layers) isWhiteout(inode uint32) (gone bool, err error) {
	// Whiteouts are links to a few inodes.
	gone, known := l.whiteouts[inode]
	if !known {
		gone, err = l.disk.IsDeviceZero(inode)
		l.whiteouts[inode] = gone
	}
	return gone, err
}

// merge finds which folder of the image shows through f, whose parent has the one at from.
func (l *layers) merge(f *file, from string) error {
	marks, err := l.disk.Attributes(f.Inode, opaqueAttribute, redirectAttribute)
	if err != nil || marks[opaqueAttribute] == "y" {
		return err
	}
	steps := []string{f.Name}
	if redirect, renamed := marks[redirectAttribute]; strings.HasPrefix(redirect, "/") {
		from, steps = ".", strings.Split(redirect[1:], "/")
	} else if renamed {
		steps = []string{redirect}
	}
	// A step at a time, for the image's reader would follow a link.
	for _, step := range steps {
		if !debugfs.ValidName(step) {
			return fmt.Errorf("%w: a folder was renamed from %s", debugfs.ErrCorrupt, debugfs.Excerpt(l.disk.Mask, marks[redirectAttribute]))
		}
		next, err := l.below(from, step)
		if err != nil || !next.is(unix.S_IFDIR) {
			return err
		}
		from = next.lower
	}
	f.lower = from
	return nil
}

// below looks a name up in a folder of the root image, if there is one.
func (l *layers) below(folder, name string) (*file, error) {
	if folder == "" {
		return nil, nil
	}
	f := &file{lower: path.Join(folder, name)}
	info, err := l.root.Lstat(f.lower)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	stat := info.Sys().(*erofs.Stat)
	// info.Mode lacks the sticky and set-id bits.
	f.Entry = debugfs.Entry{Name: name, Mode: unixMode(stat.Mode), UID: stat.UID, GID: stat.GID}
	if !info.IsDir() {
		f.Size = info.Size()
	}
	return f, nil
}

// unixMode knows the types that an image holds.
func unixMode(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	if mode.IsRegular() {
		bits |= unix.S_IFREG
	}
	for _, flag := range []struct {
		ours   fs.FileMode
		theirs uint32
	}{
		{fs.ModeDir, unix.S_IFDIR}, {fs.ModeSymlink, unix.S_IFLNK | 0o777},
		{fs.ModeSetuid, unix.S_ISUID}, {fs.ModeSetgid, unix.S_ISGID}, {fs.ModeSticky, unix.S_ISVTX},
	} {
		if mode&flag.ours != 0 {
			bits |= flag.theirs
		}
	}
	return bits
}
