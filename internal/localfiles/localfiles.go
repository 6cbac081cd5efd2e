// Package localfiles reads and writes the user's own files on any system, for
// commands and clients. A file that it writes appears whole or not at all.
package localfiles

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// Entry is a file, folder or link on its way into a session.
type Entry struct {
	fs.FileInfo
	// Remote is its path in the session.
	Remote        string
	SymlinkTarget string
	// Content is set for a regular file, and is open during the visit.
	Content io.Reader
}

// Walk visits source, which is to become remote, and all below it. Like cp, it
// follows the link that was named, and no link inside a folder.
func Walk(source, remote string, visit func(Entry) error) error {
	source, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	return filepath.Walk(source, func(local string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		inside, err := filepath.Rel(source, local)
		if err != nil {
			return err
		}
		entry := Entry{FileInfo: info, Remote: path.Join(remote, filepath.ToSlash(inside))}
		switch info.Mode().Type() {
		case fs.ModeDir:
		case fs.ModeSymlink:
			if entry.SymlinkTarget, err = os.Readlink(local); err != nil {
				return err
			}
		case 0:
			content, err := os.Open(local)
			if err != nil {
				return err
			}
			defer content.Close()
			entry.Content = content
		default:
			return fmt.Errorf("%s is a device, pipe or socket; only files, folders and links can be copied", local)
		}
		return visit(entry)
	})
}

// WriteError is a failure to store a file, as opposed to one of its source.
type WriteError struct {
	Path string
	Err  error
}

func (e *WriteError) Error() string { return fmt.Sprintf("cannot write %s: %v", e.Path, e.Err) }
func (e *WriteError) Unwrap() error { return e.Err }

// Write durably replaces the file that a user named with what fill writes.
func Write(name string, permissions fs.FileMode, fill func(io.Writer) error) error {
	root, base, err := OpenParent(name)
	if err != nil {
		return err
	}
	defer root.Close()
	err = Replace(root, base, func(draft string) error {
		file, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := fill(file); err != nil {
			return err
		}
		return file.Sync()
	})
	if folder, failed := root.Open("."); failed == nil {
		_ = folder.Sync() // Not every system can.
		folder.Close()
	}
	return err
}

// OpenParent finds where the file that a user named is or will be, following
// a link. It refuses what must not be replaced, such as a device.
func OpenParent(name string) (parent *os.Root, base string, err error) {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return nil, "", fmt.Errorf("cannot write to %s, which is not a plain file; give a file's name", name)
	}
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	if parent, err = os.OpenRoot(filepath.Dir(name)); err != nil {
		return nil, "", &WriteError{name, cause(err)}
	}
	return parent, filepath.Base(name), nil
}

// Replace has create make a draft beside name, and gives it that name only if
// all went well.
func Replace(root *os.Root, name string, create func(draft string) error) error {
	draft := filepath.Join(filepath.Dir(name), ".glassbox-"+rand.Text())
	err := create(draft)
	if err == nil {
		err = root.Rename(draft, name)
	}
	if err == nil {
		return nil
	}
	_ = root.Remove(draft) // It may never have been made.
	failed, ok := errors.AsType[*fs.PathError](err)
	if _, link := errors.AsType[*os.LinkError](err); link || ok && filepath.Base(failed.Path) == filepath.Base(draft) {
		return &WriteError{filepath.Join(root.Name(), name), cause(err)}
	}
	return err
}

// cause drops the operation and path that package os puts around an error.
func cause(err error) error {
	if inner := errors.Unwrap(err); inner != nil {
		return inner
	}
	return err
}
