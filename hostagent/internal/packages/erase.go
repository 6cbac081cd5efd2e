//go:build linux

package packages

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/glassbox/glassbox/internal/durable"
)

// Erase durably empties the cache. Those who use it meanwhile only miss.
func (c *Cache) Erase() error {
	if err := os.RemoveAll(c.dir); err != nil {
		return err
	}
	if err := (durable.Disk{}).SyncPath(filepath.Dir(c.dir)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
