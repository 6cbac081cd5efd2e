package hostlog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/transparency-dev/tessera/api"
	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/internal/durable"
)

// CheckTiles checks every tile of hashes against the root, and every entry against its hash.
func (v *View) CheckTiles(ctx context.Context) error {
	for first := int64(0); first < v.tree.N && ctx.Err() == nil; first += layout.TileWidth {
		indexes := make([]int64, min(layout.TileWidth, v.tree.N-first))
		for i := range indexes {
			indexes[i] = tlog.StoredHashIndex(0, first+int64(i))
		}
		hashes, err := v.ReadHashes(indexes)
		if err == nil {
			err = v.checkEntries(uint64(first/layout.TileWidth), hashes)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (v *View) checkEntries(tile uint64, hashes []tlog.Hash) error {
	// A width of 256 becomes 0, which names the full bundle.
	name := layout.EntriesPath(tile, uint8(len(hashes)))
	stored, err := os.ReadFile(filepath.Join(v.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		name = layout.EntriesPath(tile, 0)
		stored, err = os.ReadFile(filepath.Join(v.dir, name))
	}
	if err != nil {
		return err
	}
	var bundle api.EntryBundle
	if bundle.UnmarshalText(stored) != nil || len(bundle.Entries) < len(hashes) ||
		!slices.EqualFunc(bundle.Entries[:len(hashes)], hashes, func(entry []byte, h tlog.Hash) bool { return tlog.RecordHash(entry) == h }) {
		return fmt.Errorf("%s does not hold the log's entries", name)
	}
	return nil
}

// Extends checks that the log begins with an earlier tree.
func (v *View) Extends(earlier tlog.Tree) error { return extends(v.dir, v.Tree(), earlier) }

// LastSigned returns the tree that the guard remembers, if this log has ever
// signed on this machine.
func (l *Log) LastSigned(ctx context.Context) (_ tlog.Tree, known bool, _ error) {
	g, err := openGuard(ctx, l.Disk, l.GuardDir, l.Keys.Origin)
	if err != nil {
		return tlog.Tree{}, false, err
	}
	durable.Release(g.file)
	return g.last, !g.blank, nil
}
