package hostlog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	formats "github.com/transparency-dev/formats/log"
	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/ledger/record"
)

const (
	// maxTree keeps tlog's arithmetic from overflowing.
	maxTree     = 1 << 60
	cachedTiles = 64
)

// View is the log at one signed checkpoint. It needs no lock and no key.
type View struct {
	// Checkpoint is the signed note.
	Checkpoint []byte

	dir    string
	tree   tlog.Tree
	hashes tlog.HashReader
}

// Read returns the log in dir at its latest checkpoint.
func Read(dir string) (*View, error) {
	path := filepath.Join(dir, layout.CheckpointPath)
	signed, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	tree, ok := treeOf(signed)
	if !ok {
		return nil, fmt.Errorf("%s is damaged; restore it from a backup", path)
	}
	return &View{Checkpoint: signed, dir: dir, tree: tree, hashes: tlog.TileHashReader(tree, newTiles(dir))}, nil
}

func treeOf(signed []byte) (_ tlog.Tree, ok bool) {
	var c formats.Checkpoint
	if _, err := c.Unmarshal(signed); err != nil || len(c.Hash) != tlog.HashSize || c.Size > maxTree {
		return tlog.Tree{}, false
	}
	return tlog.Tree{N: int64(c.Size), Hash: tlog.Hash(c.Hash)}, true
}

// At returns the log at an earlier checkpoint, whose signatures it does not
// check. ErrFork means that the log does not begin with that tree.
func (v *View) At(signed []byte) (*View, error) {
	tree, ok := treeOf(signed)
	if !ok {
		return nil, errors.New("a stored checkpoint cannot be read")
	}
	if tree.N > v.tree.N {
		return nil, v.Fork(fmt.Errorf("it has %d entries, but a witness was shown %d, so it is an old copy", v.tree.N, tree.N))
	}
	hash, err := tlog.TreeHash(tree.N, v.hashes)
	if err != nil {
		return nil, err
	}
	if hash != tree.Hash {
		return nil, v.Fork(fmt.Errorf("its first %d entries hash to %s, but a witness was shown %s", tree.N, hash, tree.Hash))
	}
	return &View{Checkpoint: signed, dir: v.dir, tree: tree, hashes: v.hashes}, nil
}

// Fork returns the ErrFork for this log.
func (v *View) Fork(cause error) error { return forkError(v.dir, cause) }

// Tree is the size and root that the checkpoint names.
func (v *View) Tree() tlog.Tree { return v.tree }

// ReadHashes returns hashes that have been checked against the root.
func (v *View) ReadHashes(indexes []int64) ([]tlog.Hash, error) { return v.hashes.ReadHashes(indexes) }

// Prove returns the proof that leaf is at index, having checked it.
func (v *View) Prove(index uint64, leaf []byte) ([]record.Hash, error) {
	if index >= uint64(v.tree.N) {
		return nil, fmt.Errorf("the host log has %d entries, and so no entry %d", v.tree.N, index)
	}
	proof, err := tlog.ProveRecord(v.tree.N, int64(index), v.hashes)
	if err == nil {
		err = tlog.CheckRecord(proof, v.tree.N, v.tree.Hash, int64(index), tlog.RecordHash(leaf))
	}
	if err != nil {
		return nil, fmt.Errorf("entry %d of the host log: %w", index, err)
	}
	hashes := make([]record.Hash, len(proof))
	for i, h := range proof {
		hashes[i] = record.Hash(h)
	}
	return hashes, nil
}

// tiles reads Tessera's tiles for tlog, which authenticates them.
type tiles struct {
	dir   string
	cache map[tlog.Tile][]byte
}

func newTiles(dir string) *tiles { return &tiles{dir: dir, cache: map[tlog.Tile][]byte{}} }

func (*tiles) Height() int { return layout.TileHeight }

func (t *tiles) ReadTiles(wanted []tlog.Tile) ([][]byte, error) {
	data := make([][]byte, len(wanted))
	for i, tile := range wanted {
		if data[i] = t.cache[tile]; data[i] != nil {
			continue
		}
		// A width of 256 becomes 0, which names the full tile.
		b, err := os.ReadFile(filepath.Join(t.dir, layout.TilePath(uint64(tile.L), uint64(tile.N), uint8(tile.W))))
		if errors.Is(err, fs.ErrNotExist) {
			b, err = os.ReadFile(filepath.Join(t.dir, layout.TilePath(uint64(tile.L), uint64(tile.N), 0)))
		}
		if err != nil {
			return nil, err
		}
		data[i] = b[:min(len(b), tile.W*tlog.HashSize)]
	}
	return data, nil
}

func (t *tiles) SaveTiles(verified []tlog.Tile, data [][]byte) {
	if len(t.cache) > cachedTiles {
		clear(t.cache)
	}
	for i, tile := range verified {
		t.cache[tile] = data[i]
	}
}
