//go:build linux

package image

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/collectors/disk"
	"github.com/glassbox/glassbox/internal/mask"
)

// Session is a closed session's files, and what of it must not outlast it.
type Session struct {
	// Walk visits each folder before its entries.
	Walk     func(visit func(disk.File) error) error
	Defaults Defaults
	// Authorities, in PEM, are cut out of the text files that it wrote.
	Authorities []byte
	// Secrets are what none of those files, and no name or default, may hold.
	Secrets *mask.Set
}

// Save makes an image in dir, which must not exist, from a session.
func Save(ctx context.Context, dir string, from Session) (*Manifest, error) {
	if from.shows(strings.Join(from.Defaults.Environment, "\n") + "\n" + from.Defaults.User + "\n" + from.Defaults.Directory) {
		return nil, bad("its environment holds a secret; give sessions their own secrets instead")
	}
	return build(ctx, dir, from.Defaults, usual, func(t *tree) error {
		s := &saver{Session: from, tree: t, linked: map[uint32]*content{}}
		for block, rest := pem.Decode(from.Authorities); block != nil; block, rest = pem.Decode(rest) {
			s.certificates = append(s.certificates, bytes.TrimSpace(pem.EncodeToMemory(block)))
		}
		return from.Walk(s.add)
	})
}

func (s Session) shows(text string) bool { return s.Secrets.String(text) != text }

type saver struct {
	Session
	tree         *tree
	certificates [][]byte
	linked       map[uint32]*content
}

func (s *saver) add(file disk.File) (err error) {
	if file.Path == "/" {
		return nil
	}
	n := &node{mode: goPermissions(file.Mode), uid: int(file.UID), gid: int(file.GID), modified: file.Modified}
	switch file.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		n.mode |= fs.ModeDir
	case unix.S_IFLNK:
		n.mode, n.target = fs.ModeSymlink|0o777, file.Target
	case unix.S_IFREG:
		n.content, err = s.content(file)
	default:
		return nil // pipes and sockets die with their processes
	}
	if errors.Is(err, errSecret) || file.Inode != 0 && (s.shows(file.Path) || s.shows(file.Target)) {
		return bad("%.200q holds a secret, or text that the policy masks; remove it in the step that writes it", s.Secrets.String(file.Path))
	}
	if err != nil {
		return fmt.Errorf("%.200q: %w", s.Secrets.String(file.Path), err)
	}
	return s.tree.place(file.Path, n)
}

var errSecret = errors.New("a secret")

func (s *saver) content(file disk.File) (*content, error) {
	if file.Inode == 0 {
		return s.tree.store(file.Size, file.Copy)
	}
	if known := s.linked[file.Inode]; known != nil {
		return known, nil
	}
	masked := sha256.New()
	masker := &mask.Writer{To: masked, Set: func() *mask.Set { return s.Secrets }}
	stored, err := s.tree.store(file.Size, func(to io.Writer) error { return file.Copy(io.MultiWriter(to, masker)) })
	if err := errors.Join(err, masker.Flush()); err != nil {
		return nil, err
	}
	if !bytes.Equal(masked.Sum(nil), stored.digest[:]) {
		return nil, errSecret
	}
	s.linked[file.Inode], err = s.withoutAuthorities(stored)
	return s.linked[file.Inode], err
}

// withoutAuthorities undoes what update-ca-certificates does, or a copy of the bundle.
func (s *saver) withoutAuthorities(stored *content) (*content, error) {
	text, err := s.tree.read(&node{content: stored}, largestBundle)
	if err != nil || !bytes.Contains(text, []byte("-----BEGIN ")) {
		return stored, err
	}
	cut := text
	for _, certificate := range s.certificates {
		cut = bytes.ReplaceAll(cut, certificate, nil)
	}
	// Cutting would break an archive, which has NULs.
	if len(cut) == len(text) || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return stored, nil
	}
	return s.tree.storeBytes(cut)
}

func goPermissions(mode uint32) fs.FileMode {
	bits := fs.FileMode(mode) & fs.ModePerm
	for theirs, ours := range specialBits {
		if mode&theirs != 0 {
			bits |= ours
		}
	}
	return bits
}

var specialBits = map[uint32]fs.FileMode{unix.S_ISUID: fs.ModeSetuid, unix.S_ISGID: fs.ModeSetgid, unix.S_ISVTX: fs.ModeSticky}
