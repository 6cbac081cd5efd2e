package logcheck

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"slices"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/mod/sumdb/tlog"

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

// tagIndex is every tag that a monitor has met. Its lock is the state's.
type tagIndex struct{ *bbolt.DB }

func openIndex(path string) (_ tagIndex, err error) {
	defer survive(path, &err, debug.SetPanicOnFault(true))
	db, err := bbolt.Open(path, 0o666, &bbolt.Options{Timeout: 100 * time.Millisecond, FreelistType: bbolt.FreelistMapType})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return tagIndex{}, fmt.Errorf("another monitor is using %s; stop it, or give this one its own --state", path)
	} else if _, named := errors.AsType[*fs.PathError](err); err != nil && !named {
		return tagIndex{}, damagedIndex(path, err)
	}
	return tagIndex{db}, err
}

// survive is deferred around bbolt, which meets a damaged file with a panic or a fault.
func survive(path string, err *error, panicOnFault bool) {
	debug.SetPanicOnFault(panicOnFault)
	if cause := recover(); cause != nil {
		*err = damagedIndex(path, fmt.Errorf("%v", cause))
	}
}

func damagedIndex(path string, cause error) error {
	return fmt.Errorf("%s is damaged: %w; delete it, and it is rebuilt from the log", path, cause)
}

// tree returns the tree whose leaves are in the index.
func (x tagIndex) tree() (tree tlog.Tree, err error) {
	defer survive(x.Path(), &err, debug.SetPanicOnFault(true))
	err = x.View(func(tx *bbolt.Tx) error {
		if tags := tx.Bucket(bucketName); tags != nil {
			if v := tags.Get(treeKey); len(v) == valueSize {
				tree = tlog.Tree{N: numberOf(v), Hash: tlog.Hash(v)}
			}
		}
		return nil
	})
	return tree, err
}

// add adds leaves, or none and returns two that clash. It reorders them.
func (x tagIndex) add(leaves []leaf, upTo tlog.Tree) (clash []leaf, err error) {
	defer survive(x.Path(), &err, debug.SetPanicOnFault(true))
	// In any other order a large transaction takes quadratic time.
	slices.SortStableFunc(leaves, func(a, b leaf) int { return bytes.Compare(a.tag[:], b.tag[:]) })
	err = x.Update(func(tx *bbolt.Tx) error {
		tags, err := tx.CreateBucketIfNotExists(bucketName)
		if err != nil {
			return err
		}
		for _, l := range leaves {
			if v := tags.Get(l.tag[:]); len(v) != valueSize {
				if err := tags.Put(l.tag[:], value(l.seal, l.index)); err != nil {
					return err
				}
			} else if record.Hash(v) != l.seal {
				clash = []leaf{{numberOf(v), l.tag, record.Hash(v)}, l}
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

func (x tagIndex) clear() (err error) {
	defer survive(x.Path(), &err, debug.SetPanicOnFault(true))
	return x.Update(func(tx *bbolt.Tx) error { return tx.DeleteBucket(bucketName) })
}
