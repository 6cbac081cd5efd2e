package witness

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger/internal/hostlog"
)

const (
	settingsFile, settingsMagic = "settings", "glassbox witnesses 1\n"
	bookFile, bookMagic         = "cosigned", "glassbox cosigned 1\n"
)

// Folder is where settings and cosignatures are kept. Reading takes no lock.
type Folder struct {
	Disk durable.Disk
	Dir  string
	// Log is the host log's folder.
	Log string
}

// Settings returns the zero value if there are none.
func (f Folder) Settings() (s Settings, _ error) {
	path := filepath.Join(f.Dir, settingsFile)
	file, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return s, err
	}
	if body, ok := bytes.CutPrefix(file, []byte(settingsMagic)); ok && json.Unmarshal(body, &s) == nil {
		if s, err := NewSettings(s.Policy, s.Timestamps, s.Since); err == nil {
			return s, nil
		}
	}
	return Settings{}, fmt.Errorf("%s is damaged, or from a newer release; `glassbox witness set` writes it afresh", path)
}

// Set stores settings once record has succeeded, so that none hold unrecorded.
func (f Folder) Set(ctx context.Context, s Settings, record func() error) error {
	return f.locked(ctx, func() error {
		if err := record(); err != nil {
			return err
		}
		file, err := encode(settingsMagic, s)
		if err != nil {
			return err
		}
		return f.Disk.WriteFile(filepath.Join(f.Dir, settingsFile), file)
	})
}

// Book returns an empty one in place of a file that it cannot use: the
// witnesses will say again where they are, and sign again.
func (f Folder) Book() *Book {
	b, _ := f.readBook()
	return b
}

func (f Folder) readBook() (*Book, []byte) {
	file, _ := os.ReadFile(filepath.Join(f.Dir, bookFile))
	b := &Book{}
	if body, ok := bytes.CutPrefix(file, []byte(bookMagic)); !ok || json.Unmarshal(body, b) != nil {
		b = &Book{}
	}
	if b.Standings == nil {
		b.Standings = map[string]Standing{}
	}
	return b, file
}

// update changes the book, and writes it if that made a difference.
func (f Folder) update(ctx context.Context, s Settings, change func(*Book) error) error {
	return f.locked(ctx, func() error {
		b, before := f.readBook()
		if err := change(b); err != nil {
			return err
		}
		for _, milestone := range b.prune(s) {
			if err := f.keep(milestone); err != nil {
				return err
			}
		}
		after, err := encode(bookMagic, b)
		if err != nil || bytes.Equal(before, after) {
			return err
		}
		return f.Disk.WriteFile(filepath.Join(f.Dir, bookFile), after)
	})
}

func (f Folder) locked(ctx context.Context, work func() error) error {
	if err := f.Disk.MkdirAll(f.Dir); err != nil {
		return err
	}
	lock, err := durable.LockPath(ctx, f.Dir)
	if err != nil {
		return err
	}
	defer durable.Release(lock)
	return work()
}

func encode(magic string, value any) ([]byte, error) {
	body, err := json.Marshal(value)
	return fmt.Appendf(nil, "%s%s\n", magic, body), err
}

// View returns the log at a checkpoint that was signed before the call.
func (f Folder) View(signed []byte) (*hostlog.View, error) {
	view, err := hostlog.Read(f.Log)
	if err != nil {
		return nil, err
	}
	return view.At(signed)
}
