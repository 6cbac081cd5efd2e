//go:build linux

// Package template builds and caches what sessions start from: a Debian
// image, and for each size of machine a snapshot of it, booted. Each is built
// under a lock and appears by one rename, so a build can be interrupted or
// started twice. The cache holds no evidence and can be deleted at any time.
package template

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// Store is the cache of templates.
type Store struct {
	// Dir is the cache's folder.
	Dir string
	// GuestInit is the guest's PID 1.
	GuestInit []byte
	// Mirror is a Debian mirror, or empty for mmdebstrap's default.
	Mirror string
	// Progress is told of slow work.
	Progress io.Writer
}

// formatVersion is in every entry's name: another format is another entry.
const formatVersion = "v1"

// indexFile lists an entry's files, so that damage is noticed.
const indexFile = "index.json"

type fileStamp struct{ Size, Modified int64 }

func (s *Store) path(name string) string { return filepath.Join(s.Dir, formatVersion+"-"+name) }

// entry returns the folder of a finished cache entry, building it if need be.
func (s *Store) entry(ctx context.Context, name string, build func(dir string) error) (string, error) {
	dir := s.path(name)
	if whole(dir) {
		return dir, nil
	}
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return "", err
	}
	// One lock for all entries: whoever holds it may clear away any draft.
	lock := flock.New(filepath.Join(s.Dir, "build.lock"))
	defer lock.Close()
	locked, err := lock.TryLock()
	if err == nil && !locked {
		s.say("waiting for a template that another process is building")
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	if err != nil {
		return "", err
	}
	if whole(dir) {
		return dir, nil
	}
	draft := filepath.Join(s.Dir, "draft")
	if err := errors.Join(os.RemoveAll(dir), os.RemoveAll(draft), os.Mkdir(draft, 0o700)); err != nil {
		return "", err
	}
	defer os.RemoveAll(draft)
	if err := build(draft); err != nil {
		if ctx.Err() != nil {
			return "", context.Cause(ctx)
		}
		if errors.Is(err, unix.ENOSPC) {
			return "", fmt.Errorf("%w; free 2 GiB under %s, or set XDG_CACHE_HOME", err, s.Dir)
		}
		return "", err
	}
	if err := writeIndex(draft); err != nil {
		return "", err
	}
	return dir, os.Rename(draft, dir)
}

func (s *Store) say(format string, arguments ...any) {
	fmt.Fprintf(s.Progress, "glassbox: "+format+"\n", arguments...)
}

func stamp(path string) fileStamp {
	info, err := os.Stat(path)
	if err != nil {
		return fileStamp{Size: -1}
	}
	return fileStamp{info.Size(), info.ModTime().Unix()}
}

// writeIndex comes after the files are durable: without it, an entry is rebuilt.
func writeIndex(dir string) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	index := map[string]fileStamp{}
	for _, listed := range files {
		file, err := os.Open(filepath.Join(dir, listed.Name()))
		if err != nil {
			return err
		}
		// Readable for the jail's uid, whatever the umask.
		if err := errors.Join(file.Chmod(0o444), file.Sync(), file.Close()); err != nil {
			return err
		}
		index[listed.Name()] = stamp(file.Name())
	}
	return writeJSON(filepath.Join(dir, indexFile), index)
}

func whole(dir string) bool {
	var index map[string]fileStamp
	if readJSON(filepath.Join(dir, indexFile), &index) != nil {
		return false
	}
	for name, expected := range index {
		if stamp(filepath.Join(dir, name)) != expected {
			return false
		}
	}
	return len(index) > 0
}

func writeJSON(path string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

func readJSON(path string, value any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}
