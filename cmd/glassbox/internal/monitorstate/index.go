package monitorstate

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/ledger/logcheck"
	"github.com/glassbox/glassbox/ledger/record"
)

// The bucket maps each tag to its seal's hash and its index, and treeKey to the
// root and size of the tree that they fill. Its name is the format's version.
var (
	bucketName = []byte("glassbox tags 1")
	treeKey    = []byte("tree")

	errClash = errors.New("two seals have one tag")
)

const valueSize = 32 + 8

func value(hash [32]byte, number int64) []byte {
	return binary.BigEndian.AppendUint64(hash[:], uint64(number))
}

func numberOf(value []byte) int64 { return int64(binary.BigEndian.Uint64(value[32:])) }

func openIndex(path string) (*bbolt.DB, error) {
	db, err := bbolt.Open(path, 0o666, &bbolt.Options{Timeout: 100 * time.Millisecond, FreelistType: bbolt.FreelistMapType})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("another monitor is using %s; stop it, or give this one its own --state", path)
	} else if _, named := errors.AsType[*fs.PathError](err); err != nil && !named {
		return nil, fmt.Errorf("%s: %w; delete it, and it is rebuilt from the log", path, err)
	}
	return db, err
}

// Indexed returns the tree whose leaves are in the index.
func (s *State) Indexed() (tree tlog.Tree, err error) {
	err = s.index.View(func(tx *bbolt.Tx) error {
		if tags := tx.Bucket(bucketName); tags != nil {
			if v := tags.Get(treeKey); len(v) == valueSize {
				tree = tlog.Tree{N: numberOf(v), Hash: tlog.Hash(v)}
			}
		}
		return nil
	})
	return tree, err
}

// Index adds leaves, or none and returns two that clash. It reorders them.
func (s *State) Index(leaves []logcheck.Leaf, upTo tlog.Tree) (clash []logcheck.Leaf, _ error) {
	// In any other order a large transaction takes quadratic time.
	slices.SortStableFunc(leaves, func(a, b logcheck.Leaf) int { return bytes.Compare(a.Tag[:], b.Tag[:]) })
	err := s.index.Update(func(tx *bbolt.Tx) error {
		tags, err := tx.CreateBucketIfNotExists(bucketName)
		if err != nil {
			return err
		}
		for _, leaf := range leaves {
			if v := tags.Get(leaf.Tag[:]); len(v) != valueSize {
				if err := tags.Put(leaf.Tag[:], value(leaf.Seal, leaf.Index)); err != nil {
					return err
				}
			} else if record.Hash(v) != leaf.Seal {
				clash = []logcheck.Leaf{{Index: numberOf(v), Tag: leaf.Tag, Seal: record.Hash(v)}, leaf}
				return errClash
			}
		}
		return tags.Put(treeKey, value(upTo.Hash, upTo.N))
	})
	if errors.Is(err, errClash) {
		return clash, nil
	}
	return nil, err
}

// ClearIndex forgets all leaves.
func (s *State) ClearIndex() error {
	return s.index.Update(func(tx *bbolt.Tx) error { return tx.DeleteBucket(bucketName) })
}
