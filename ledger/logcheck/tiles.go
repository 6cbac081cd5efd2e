package logcheck

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/sync/errgroup"
)

const (
	tileHeight = 8
	tileWidth  = 1 << tileHeight
	// entriesLevel is tlog's name for the tiles that hold the leaves themselves.
	entriesLevel = -1
	maxTileFile  = 1 << 20
	cachedTiles  = 64
)

// tilePath is tlog's path in the spelling of C2SP.
func tilePath(t tlog.Tile) string {
	return "tile/" + strings.Replace(strings.TrimPrefix(t.Path(), "tile/8/"), "data/", "entries/", 1)
}

// readTiles returns the content of each tile, cut to its width, unchecked.
func (l *Log) readTiles(ctx context.Context, tiles []tlog.Tile, known map[tlog.Tile][]byte) ([][]byte, error) {
	contents := make([][]byte, len(tiles))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i, tile := range tiles {
		if contents[i] = known[tile]; contents[i] == nil {
			group.Go(func() (err error) {
				contents[i], err = l.readTile(ctx, tile)
				return err
			})
		}
	}
	return contents, group.Wait()
}

func (l *Log) readTile(ctx context.Context, wanted tlog.Tile) ([]byte, error) {
	got := wanted
	content, err := l.read(ctx, tilePath(got), maxTileFile)
	if errors.Is(err, fs.ErrNotExist) && wanted.W < tileWidth {
		// A log may drop the partial versions of a tile that has filled up.
		got.W = tileWidth
		if full, failed := l.read(ctx, tilePath(got), maxTileFile); !errors.Is(failed, fs.ErrNotExist) {
			content, err = full, failed
		}
	}
	if err != nil {
		return nil, err
	}
	if wanted.L != entriesLevel && len(content) == got.W*tlog.HashSize {
		return content[:wanted.W*tlog.HashSize], nil
	}
	if wanted.L == entriesLevel {
		if entries, ok := splitEntries(content); ok && len(entries) == got.W {
			size := 0
			for _, entry := range entries[:wanted.W] {
				size += 2 + len(entry)
			}
			return content[:size], nil
		}
		if len(content) == got.W*(2+leafSize) {
			return nil, &mismatchError{tilePath(got) + " is not the file that the checkpoint signs"}
		}
	}
	// This is what a proxy's error page, or half a copy, looks like.
	return nil, l.unread(tilePath(got), fmt.Errorf("its %d bytes are not a tile of width %d", len(content), got.W))
}

// splitEntries reads at most a tile's worth of entries, each behind its length.
func splitEntries(content []byte) (entries [][]byte, ok bool) {
	for len(content) >= 2 && len(entries) < tileWidth {
		end := 2 + int(binary.BigEndian.Uint16(content))
		if end > len(content) {
			break
		}
		entries, content = append(entries, content[2:end]), content[end:]
	}
	return entries, len(content) == 0
}

// mismatchError is a file of the right shape that its checkpoint does not sign.
type mismatchError struct{ what string }

func (e *mismatchError) Error() string { return e.what }

// hashReader returns the hashes of a tree, each checked against its root.
type hashReader struct {
	// ctx is here because tlog's interfaces take none.
	ctx   context.Context
	log   *Log
	tree  tlog.Tree
	cache map[tlog.Tile][]byte
	// unread and unsaved keep our failures apart from tlog's findings.
	unread, unsaved error
}

func (l *Log) hashes(ctx context.Context, tree tlog.Tree) *hashReader {
	return &hashReader{ctx: ctx, log: l, tree: tree, cache: map[tlog.Tile][]byte{}}
}

func (*hashReader) Height() int { return tileHeight }

func (r *hashReader) ReadTiles(tiles []tlog.Tile) (contents [][]byte, _ error) {
	contents, r.unread = r.log.readTiles(r.ctx, tiles, r.cache)
	return contents, r.unread
}

func (r *hashReader) SaveTiles(tiles []tlog.Tile, contents [][]byte) {
	for i, tile := range tiles {
		if r.cache[tile] == nil && r.unsaved == nil {
			r.unsaved = r.log.copy(tilePath(tile), contents[i])
		}
	}
	if len(r.cache) > cachedTiles {
		clear(r.cache)
	}
	for i, tile := range tiles {
		r.cache[tile] = contents[i]
	}
}

func (r *hashReader) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	hashes, err := tlog.TileHashReader(r.tree, r).ReadHashes(indexes)
	if err != nil && r.unread == nil {
		err = &mismatchError{fmt.Sprintf("its tiles do not lead to the root that is signed for %d entries", r.tree.N)}
	}
	return hashes, errors.Join(err, r.unsaved)
}

// extends says whether the tree begins with another, which is no larger.
func (r *hashReader) extends(earlier tlog.Tree) (bool, error) {
	if earlier.N == r.tree.N {
		return earlier == r.tree, nil
	}
	root, err := tlog.TreeHash(earlier.N, r)
	return root == earlier.Hash, err
}

func (l *Log) copy(path string, content []byte) error {
	if l.Copy == nil {
		return nil
	}
	return l.Copy(path, content)
}
