package logcheck

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

const (
	leafVersion = 1
	leafSize    = 1 + 32 + 32
	// maxEntries bounds the time that a log can ask of its checker.
	maxEntries = 1 << 32
)

// checkpoint is a state of a log that a trusted key signed.
type checkpoint struct {
	signed []byte
	origin string
	tree   tlog.Tree
}

// openCheckpoint reads a checkpoint that one of keys signed.
func openCheckpoint(signed []byte, keys []verify.Key) (checkpoint, error) {
	origin, tree, err := verify.Checkpoint(signed, keys)
	return checkpoint{signed, origin, tree}, err
}

// newest returns the checkpoint that the log shows now.
func (l *Log) newest(ctx context.Context, keys []verify.Key) (checkpoint, error) {
	signed, err := l.readCheckpoint(ctx)
	if err != nil {
		return checkpoint{}, err
	}
	c, err := openCheckpoint(signed, keys)
	if _, unknown := errors.AsType[*verify.UnknownSignerError](err); unknown {
		err = fmt.Errorf("%w; if it has changed its key, get the new one ('glassbox key follow')", err)
	} else if err == nil && c.tree.N > maxEntries {
		err = fmt.Errorf("it has %d entries, over the limit of %d", c.tree.N, int64(maxEntries))
	}
	if err != nil {
		return checkpoint{}, l.unread(checkpointPath, err)
	}
	return c, nil
}

// leaf is an entry of the log.
type leaf struct {
	index int64
	// tag stands for a stream and a seal's number, and seal is that seal's hash.
	tag, seal record.Hash
}

func (l leaf) encode() []byte { return slices.Concat([]byte{leafVersion}, l.tag[:], l.seal[:]) }

// scan passes on the leaves from one index to the tree's end, in runs, each with
// the index after it. Entries of any other form are checked and left out, since
// no bundle can rest on them.
func (r *hashReader) scan(from int64, visit func(leaves []leaf, end int64) error) error {
	for from < r.tree.N {
		start := from - from%tileWidth
		end := min(start+parallel*tileWidth, r.tree.N)
		entries, err := r.entries(start, end)
		if err != nil {
			return err
		}
		leaves := make([]leaf, 0, end-from)
		for ; from < end; from++ {
			if e := entries[from-start]; len(e) == leafSize && e[0] == leafVersion {
				leaves = append(leaves, leaf{from, record.Hash(e[1:]), record.Hash(e[33:])})
			}
		}
		if err := visit(leaves, end); err != nil {
			return err
		}
	}
	return nil
}

// entries returns checked entries from the start of a tile on.
func (r *hashReader) entries(start, end int64) (entries [][]byte, _ error) {
	var tiles []tlog.Tile
	var indexes []int64
	for i := start; i < end; i++ {
		if i%tileWidth == 0 {
			tiles = append(tiles, tlog.Tile{H: tileHeight, L: entriesLevel, N: i / tileWidth, W: int(min(end-i, tileWidth))})
		}
		indexes = append(indexes, tlog.StoredHashIndex(0, i))
	}
	hashes, err := r.ReadHashes(indexes)
	if err != nil {
		return nil, err
	}
	contents, err := r.log.readTiles(r.ctx, tiles, nil)
	if err != nil {
		return nil, err
	}
	for i, content := range contents {
		some, _ := splitEntries(content) // readTile has counted them.
		for _, entry := range some {
			if tlog.RecordHash(entry) != hashes[len(entries)] {
				return nil, &mismatchError{fmt.Sprintf("entry %d is not the one that the checkpoint signs", start+int64(len(entries)))}
			}
			entries = append(entries, entry)
		}
		if err := r.log.copy(tilePath(tiles[i]), content); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// hash is H of docs/ledger-format.md, spelled out apart from the writer's.
func hash(domain string, data []byte) record.Hash {
	return sha256.Sum256(append([]byte("glassbox/v1/"+domain+"\x00"), data...))
}

func tagOf(id record.StreamID, seal uint64) record.Hash {
	return hash("tag", binary.BigEndian.AppendUint64(id[:], seal))
}

func annexOf(id record.StreamID) record.StreamID {
	derived := hash("annex", id[:])
	return record.StreamID(derived[:])
}
