package witness

import (
	"bytes"
	"encoding/json"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/mod/sumdb/note"
)

// A checkpoint dates all that is under it, so the first after a record dates that
// best. The book's milestones are therefore kept for good, each in a file of its own.
const (
	keptFolder, keptMagic = "kept", "glassbox milestone 1\n"
	// shardSize is how many sizes share a folder.
	shardSize = 4096
	// maxSearch bounds the search for a milestone that enough parties signed.
	maxSearch = 1000
)

func (f Folder) shard(size int64) string {
	return filepath.Join(f.Dir, keptFolder, strconv.FormatInt(size/shardSize, 10))
}

func (f Folder) keep(c Cosigned) error {
	file, err := encode(keptMagic, c)
	if err != nil {
		return err
	}
	if err := f.Disk.MkdirAll(f.shard(c.Size)); err != nil {
		return err
	}
	return f.Disk.WriteFile(filepath.Join(f.shard(c.Size), strconv.FormatInt(c.Size, 10)), file)
}

// Kept returns the milestones that have left the book, from one size to another
// inclusive. It passes over one that it cannot read, as a later one will do.
func (f Folder) Kept(from, to int64) iter.Seq[Cosigned] {
	return func(yield func(Cosigned) bool) {
		for first := from - from%shardSize; first <= to; first += shardSize {
			var sizes []int64
			entries, _ := os.ReadDir(f.shard(first))
			for _, entry := range entries {
				if size, err := strconv.ParseInt(entry.Name(), 10, 64); err == nil && from <= size && size <= to {
					sizes = append(sizes, size)
				}
			}
			slices.Sort(sizes)
			for _, size := range sizes {
				var c Cosigned
				file, _ := os.ReadFile(filepath.Join(f.shard(first), strconv.FormatInt(size, 10)))
				if body, ok := bytes.CutPrefix(file, []byte(keptMagic)); ok && json.Unmarshal(body, &c) == nil && !yield(c) {
					return
				}
			}
		}
	}
}

// Earliest returns the first checkpoint of at least a size that is as well signed
// as the best in the book, or the zero value. It takes one by a retired key only if
// it must: that key may have been stolen, and its verifiers may have dropped it.
func (f Folder) Earliest(s Settings, size int64) Cosigned {
	b := f.Book()
	best, key := b.Best(s, size), b.newest(func(Cosigned) bool { return true }).key()
	willDo := func(c Cosigned) bool {
		return c.Size >= size && len(c.Lines) > 0 && c.rank(s) >= best.rank(s) && c.key() == key
	}
	if i := slices.IndexFunc(b.Checkpoints, willDo); i >= 0 {
		best = b.Checkpoints[i]
	}
	searched := 0
	for c := range f.Kept(size, best.Size) {
		if willDo(c) {
			return c
		}
		if searched++; searched == maxSearch {
			break
		}
	}
	return best
}

// key is the id of the log's key that signed.
func (c Cosigned) key() uint32 {
	_, err := note.Open([]byte(c.Bare), note.VerifierList())
	if unverified, ok := errors.AsType[*note.UnverifiedNoteError](err); ok {
		return unverified.Note.UnverifiedSigs[0].Hash
	}
	return 0
}
