package logcheck

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/glassbox/glassbox/internal/localfiles"
	"github.com/glassbox/glassbox/ledger/verify"
)

// The file is this line, a line with a public key, and a checkpoint by that key.
// The key only shows that the file is undamaged, so that damage accuses nobody
// and a state outlives the trust in its key.
const (
	statePrefix = "glassbox monitor "
	stateLine   = statePrefix + "1"
	maxState    = 256 << 10
)

var errNotState = errors.New("it is not a monitor's state; name a file that does not exist yet")

// state is the checkpoint that a monitor saw last.
type state struct {
	path string
	// last is nil before the first look.
	last *checkpoint
}

func (s *state) load() error {
	info, err := os.Stat(s.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular() || info.Size() > maxState:
		return fmt.Errorf("%s: %w", s.path, errNotState)
	}
	content, err := os.ReadFile(s.path)
	if err != nil {
		return err
	}
	if s.last, err = parseState(content); err != nil {
		return fmt.Errorf("%s: %w", s.path, err)
	}
	return nil
}

func parseState(content []byte) (*checkpoint, error) {
	format, rest, _ := strings.Cut(strings.ReplaceAll(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n", "\n"), "\n")
	if !strings.HasPrefix(format, statePrefix) {
		return nil, errNotState
	} else if format != stateLine {
		return nil, fmt.Errorf("it says %.40q; use a newer glassbox", format)
	}
	key, signed, _ := strings.Cut(rest, "\n")
	keys, _ := verify.ParseKeys([]byte(key)) // With none, the next step fails.
	last, err := openCheckpoint([]byte(signed), keys)
	if err != nil {
		return nil, errors.New("it is damaged; restore it, or delete it to trust the log afresh")
	}
	return &last, nil
}

// keep durably replaces the checkpoint with one that one of keys signed.
func (s *state) keep(c checkpoint, keys []verify.Key) error {
	if s.last != nil && bytes.Equal(s.last.signed, c.signed) {
		return nil
	}
	signer := slices.IndexFunc(keys, func(key verify.Key) bool {
		_, err := openCheckpoint(c.signed, []verify.Key{key})
		return err == nil
	})
	if signer < 0 {
		return errors.New("no trusted key signed the checkpoint that is to be kept")
	}
	if err := write(s.path, fmt.Appendf(nil, "%s\n%s\n%s", stateLine, keys[signer], c.signed)); err != nil {
		return err
	}
	s.last = &c
	return nil
}

func write(path string, content []byte) error {
	return localfiles.Write(path, 0o666, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}
