package hostlog

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/internal/durable"
)

// ErrFork means that signing could give the log a second history.
var ErrFork = errors.New("refusing to sign a fork of the host log")

func forkError(dir string, cause error) error {
	return fmt.Errorf("%w in %s: %w; put the newest copy of the data folder back, or move this one aside "+
		"to start a new log with a new key (its sessions stay readable)", ErrFork, dir, cause)
}

const (
	guardMagic = "glassbox guard 1\n"
	guardSize  = len(guardMagic) + 8 + tlog.HashSize
)

// guard remembers the last tree signed for one origin. Its file is locked, so
// that two copies of a data folder cannot both pass it, and is overwritten in
// place, which within one sector is atomic and needs no free space.
type guard struct {
	disk durable.Disk
	file *os.File
	last tlog.Tree
	// blank means that this origin has not signed on this machine.
	blank bool
}

func openGuard(ctx context.Context, disk durable.Disk, dir, origin string) (*guard, error) {
	name := sha256.Sum256([]byte(origin))
	g := &guard{disk: disk}
	err := disk.MkdirAll(dir)
	if err == nil {
		g.file, err = disk.Create(filepath.Join(dir, hex.EncodeToString(name[:16])))
	}
	if err != nil {
		return nil, fmt.Errorf("the fork guard needs a writable folder outside the data folder; "+
			"set XDG_STATE_HOME to one: %w", err)
	}
	if err = durable.Lock(ctx, g.file); err == nil {
		err = g.read()
	}
	if err != nil {
		durable.Release(g.file)
		return nil, err
	}
	return g, nil
}

func (g *guard) read() error {
	b, err := io.ReadAll(io.LimitReader(g.file, int64(guardSize)+1))
	if err != nil {
		return err
	}
	// A power cut during the first write can leave a file of zeros.
	if g.blank = len(bytes.Trim(b, "\x00")) == 0; g.blank {
		return nil
	}
	tree, ok := bytes.CutPrefix(b, []byte(guardMagic))
	if !ok || len(b) != guardSize || binary.BigEndian.Uint64(tree) > maxTree {
		return fmt.Errorf("the fork guard's memory is damaged; if the data folder is the newest copy, delete %s", g.file.Name())
	}
	g.last = tlog.Tree{N: int64(binary.BigEndian.Uint64(tree)), Hash: tlog.Hash(tree[8:])}
	return nil
}

func (g *guard) check(dir string, tree tlog.Tree) error {
	if g.blank {
		return nil
	}
	if err := extends(dir, tree, g.last); err != nil {
		return forkError(dir, err)
	}
	return nil
}

func (g *guard) remember(tree tlog.Tree) error {
	b := append(binary.BigEndian.AppendUint64([]byte(guardMagic), uint64(tree.N)), tree.Hash[:]...)
	if err := g.disk.WriteAt(g.file, b, 0); err != nil {
		return err
	}
	if err := g.disk.Sync(g.file); err != nil {
		return err
	}
	if g.blank {
		if err := g.disk.SyncPath(filepath.Dir(g.file.Name())); err != nil {
			return err
		}
	}
	g.last, g.blank = tree, false
	return nil
}

// extends checks that tree, whose tiles are in dir, begins with signed.
func extends(dir string, tree, signed tlog.Tree) error {
	if tree.N < signed.N {
		return fmt.Errorf("it has %d entries, but %d were already signed, so it is an old copy", tree.N, signed.N)
	}
	if signed.N == 0 {
		return nil
	}
	// The reader checks each tile against the root of tree.
	hash, err := tlog.TreeHash(signed.N, tlog.TileHashReader(tree, newTiles(dir)))
	if err != nil {
		return fmt.Errorf("its tiles are damaged: %w", err)
	}
	if hash != signed.Hash {
		return fmt.Errorf("its first %d entries hash to %s, but %s was signed", signed.N, hash, signed.Hash)
	}
	return nil
}
