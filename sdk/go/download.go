package glassbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/glassbox/glassbox/internal/localfiles"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Download copies the file or folder at remote, an absolute path in the
// session, so that it is at local. A folder is merged into one that is there.
//
// Nothing is written outside local, or through a link inside it. A file gets its
// name only once its size and digest are right; after an error, the files that
// came before stay. Links are made as the session had them and may point
// anywhere, so read the folder through an [os.Root].
func (c *Client) Download(ctx context.Context, sessionID, remote, local string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Files.Download(ctx, &glassboxv1.DownloadRequest{SessionId: sessionID, Path: remote})
	if err != nil {
		return err
	}
	defer func() { cancel(); stream.Close() }()
	d := &download{stream: stream}
	if err := d.content(&glassboxv1.FileInfo{}, nil); err != nil {
		return err
	}
	if d.next == nil {
		return fmt.Errorf("the download of %q is empty", remote)
	}
	if d.next.GetType() == glassboxv1.FileType_FILE_TYPE_FOLDER {
		return d.folder(local)
	}
	parent, name, err := localfiles.OpenParent(local)
	if err != nil {
		return err
	}
	defer parent.Close()
	if err := d.file(parent, name); err != nil || d.next == nil {
		return err
	}
	return stray(d.next)
}

// download reads a stream one entry ahead.
type download struct {
	stream *connect.ServerStreamForClient[glassboxv1.DownloadResponse]
	// next is the entry to store, or nil at the end; data came along with it.
	next *glassboxv1.FileInfo
	data []byte
}

func (d *download) folder(local string) error {
	top := strings.TrimSuffix(exactPath(d.next), "/") + "/"
	if err := os.Mkdir(local, folderMode(d.next)); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	root, err := os.OpenRoot(local)
	if err != nil {
		return err
	}
	defer root.Close()
	// Only these may be parents, so no path leads through a link.
	folders := map[string]bool{".": true}
	err = d.content(d.next, nil)
	for err == nil && d.next != nil {
		info := d.next
		name, below := strings.CutPrefix(exactPath(info), top)
		name = filepath.FromSlash(name)
		if !below || !filepath.IsLocal(name) || name != filepath.Clean(name) || name == "." || !folders[filepath.Dir(name)] {
			return stray(info)
		}
		switch info.GetType() {
		case glassboxv1.FileType_FILE_TYPE_FOLDER:
			folders[name] = true
			err = makeFolder(root, name, folderMode(info))
		case glassboxv1.FileType_FILE_TYPE_SYMLINK:
			err = localfiles.Replace(root, name, func(draft string) error { return root.Symlink(string(info.GetSymlinkTarget()), draft) })
		case glassboxv1.FileType_FILE_TYPE_OTHER:
		default:
			err = d.file(root, name)
			continue
		}
		if err == nil {
			err = d.content(info, nil)
		}
	}
	return err
}

func makeFolder(root *os.Root, name string, mode fs.FileMode) error {
	if existing, err := root.Lstat(name); err == nil && existing.IsDir() {
		return nil
	}
	if err := root.Mkdir(name, mode); err != nil {
		return &localfiles.WriteError{Path: filepath.Join(root.Name(), name), Err: cmp.Or(errors.Unwrap(err), err)}
	}
	return nil
}

func (d *download) file(root *os.Root, name string) error {
	info := d.next
	if info.GetType() != glassboxv1.FileType_FILE_TYPE_REGULAR {
		return fmt.Errorf("%q is neither a file nor a folder", exactPath(info))
	}
	return localfiles.Replace(root, name, func(draft string) error {
		file, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(info.GetPermissions()).Perm())
		if err != nil {
			return err
		}
		if err := cmp.Or(d.content(info, file), file.Close()); err != nil || info.GetModifyTime() == nil {
			return err
		}
		return root.Chtimes(draft, time.Time{}, info.GetModifyTime().AsTime())
	})
}

// content copies an entry's data to w and checks it, which moves on to the next
// entry. With a nil w there must be none.
func (d *download) content(info *glassboxv1.FileInfo, w io.Writer) error {
	var left uint64
	if w != nil {
		left = info.GetSize()
	}
	digest := sha256.New()
	for d.next = nil; d.next == nil; d.next, d.data = d.stream.Msg().GetFile(), d.stream.Msg().GetData() {
		if uint64(len(d.data)) > left {
			return fmt.Errorf("%q is longer than the session declared", exactPath(info))
		}
		left -= uint64(len(d.data))
		digest.Write(d.data)
		if err := write(w, d.data); err != nil {
			return err
		}
		if !d.stream.Receive() {
			if err := d.stream.Err(); err != nil {
				return err
			}
			break
		}
	}
	if w != nil && (left > 0 || !bytes.Equal(digest.Sum(nil), info.GetSha256())) {
		return fmt.Errorf("%q does not match its size and digest; try again", exactPath(info))
	}
	return nil
}

func exactPath(info *glassboxv1.FileInfo) string {
	return cmp.Or(string(info.GetRawPath()), info.GetPath())
}

// folderMode lets the owner fill and remove a folder, whatever the session set.
func folderMode(info *glassboxv1.FileInfo) fs.FileMode {
	return fs.FileMode(info.GetPermissions()).Perm() | 0o700
}

func stray(info *glassboxv1.FileInfo) error {
	return fmt.Errorf("refused %q, which is no part of what was asked for", exactPath(info))
}
