package ingest

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/glassbox/glassbox/ledger/verify"
)

// Within this time of one change, a second may leave the file's time as it
// was, and one key in place of another leaves its size.
const coarsestFileTime = 2 * time.Second

// Hosts are the enrolled hosts' keys, as their file now has them.
type Hosts struct {
	File string

	mu   sync.Mutex
	keys []verify.Key
	read os.FileInfo
}

// Keys returns the last that could be read beside any error, since the file may be in mid-edit.
func (h *Hosts) Keys() ([]verify.Key, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	info, err := os.Stat(h.File)
	if err != nil || h.read != nil && info.ModTime().Equal(h.read.ModTime()) && info.Size() == h.read.Size() {
		return h.keys, err
	}
	text, err := os.ReadFile(h.File)
	if err != nil {
		return h.keys, err
	}
	keys, err := verify.ParseKeys(text)
	if err != nil {
		return h.keys, fmt.Errorf("%s: %w", h.File, err)
	}
	h.keys, h.read = keys, nil
	if time.Since(info.ModTime()).Abs() > coarsestFileTime {
		h.read = info
	}
	return keys, nil
}
