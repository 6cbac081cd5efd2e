// Package monitorstate is what `glassbox monitor` keeps on disk: the last
// checkpoint in a small text file, and beside it an index of the log's tags,
// which can be deleted and is then rebuilt. A crash leaves both whole. One
// process has a state at a time.
package monitorstate

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.etcd.io/bbolt"

	"github.com/glassbox/glassbox/internal/localfiles"
	"github.com/glassbox/glassbox/ledger/logcheck"
	"github.com/glassbox/glassbox/ledger/verify"
)

// The file is this line, a line with a public key, and a checkpoint by that key.
// The key only shows that the file is undamaged, so that damage accuses nobody
// and a state outlives the trust in its key.
const (
	formatPrefix = "glassbox monitor "
	formatLine   = formatPrefix + "1"
	maxFile      = 256 << 10
)

// State is a logcheck.Memory.
type State struct {
	// Keys are those trusted now. One of them signed whatever Keep is given.
	Keys []verify.Key

	path  string
	last  *logcheck.Checkpoint
	index *bbolt.DB
}

// Open locks and reads the state at path, which need not exist yet.
func Open(path string) (_ *State, err error) {
	s := &State{path: path}
	// Once before the lock too, so that nothing is made beside a wrong file.
	if err := s.load(); err != nil {
		return nil, err
	}
	if s.index, err = openIndex(path + ".tags"); err != nil {
		return nil, err
	}
	if err := s.load(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close releases the state.
func (s *State) Close() error { return s.index.Close() }

func (s *State) load() error {
	info, err := os.Stat(s.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular() || info.Size() > maxFile:
		return s.foreign()
	}
	content, err := os.ReadFile(s.path)
	if err != nil {
		return err
	}
	format, rest, _ := strings.Cut(strings.ReplaceAll(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n", "\n"), "\n")
	if !strings.HasPrefix(format, formatPrefix) {
		return s.foreign()
	} else if format != formatLine {
		return fmt.Errorf("%s says %.40q; use a newer glassbox", s.path, format)
	}
	key, signed, _ := strings.Cut(rest, "\n")
	keys, _ := verify.ParseKeys([]byte(key)) // With none, the next step fails.
	last, err := logcheck.OpenCheckpoint([]byte(signed), keys)
	if err != nil {
		return fmt.Errorf("%s is damaged; restore it, or delete it to trust the log afresh", s.path)
	}
	s.last = &last
	return nil
}

func (s *State) foreign() error {
	return fmt.Errorf("%s is not a monitor's state; name a file that does not exist yet", s.path)
}

// Last returns the checkpoint that was kept last, or nil.
func (s *State) Last() *logcheck.Checkpoint { return s.last }

// Keep durably replaces it.
func (s *State) Keep(c logcheck.Checkpoint) error {
	if s.last != nil && bytes.Equal(s.last.Signed, c.Signed) {
		return nil
	}
	signer := slices.IndexFunc(s.Keys, func(key verify.Key) bool {
		_, err := logcheck.OpenCheckpoint(c.Signed, []verify.Key{key})
		return err == nil
	})
	if signer < 0 {
		return errors.New("no trusted key signed the checkpoint that is to be kept")
	}
	if err := write(s.path, fmt.Appendf(nil, "%s\n%s\n%s", formatLine, s.Keys[signer], c.Signed)); err != nil {
		return err
	}
	s.last = &c
	return nil
}

// KeepEvidence writes an alarm's words and checkpoints to a folder beside the
// state, and returns it. No other alarm overwrites them.
func (s *State) KeepEvidence(alarm *logcheck.Alarm) (folder string, _ error) {
	name := sha256.Sum256(slices.Concat([]byte(alarm.Error()), alarm.Earlier, alarm.Later))
	folder = fmt.Sprintf("%s.alarm-%x", s.path, name[:6])
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return "", err
	}
	var errs []error
	for name, content := range map[string][]byte{
		"alarm.txt": []byte(alarm.Error() + "\n"), "earlier.checkpoint": alarm.Earlier, "later.checkpoint": alarm.Later,
	} {
		if content != nil {
			errs = append(errs, write(filepath.Join(folder, name), content))
		}
	}
	return folder, errors.Join(errs...)
}

func write(path string, content []byte) error {
	return localfiles.Write(path, 0o666, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}
