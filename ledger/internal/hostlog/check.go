package hostlog

import (
	"context"

	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/internal/durable"
)

// CheckTiles checks every tile of hashes against the root.
func (v *View) CheckTiles(ctx context.Context) error {
	for leaf := int64(0); leaf < v.Tree().N && ctx.Err() == nil; leaf += layout.TileWidth {
		if _, err := v.ReadHashes([]int64{tlog.StoredHashIndex(0, leaf)}); err != nil {
			return err
		}
	}
	return ctx.Err()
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
