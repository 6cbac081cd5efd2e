//go:build linux

package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/glassbox/glassbox/internal/guestwire"
)

// How a layer removes one name, or all names, of the layers below it.
const (
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// Import makes an image in dir, which must not exist, from an OCI image.
// progress, if not nil, is told how many of the layers' stored bytes are done.
func Import(ctx context.Context, dir string, from v1.Image, progress func(done, total int64)) (*Manifest, error) {
	return importWithin(ctx, dir, from, usual, progress)
}

func importWithin(ctx context.Context, dir string, from v1.Image, limits bounds, progress func(done, total int64)) (*Manifest, error) {
	config, err := from.ConfigFile()
	if err != nil {
		return nil, fmt.Errorf("read the image's configuration: %w", err)
	}
	if !slices.Contains([]string{"", "linux"}, config.OS) || !slices.Contains([]string{"", "amd64"}, config.Architecture) {
		return nil, bad("it is for %.40q; use one for linux/amd64", config.OS+"/"+config.Architecture)
	}
	defaults := Defaults{Environment: config.Config.Env, User: config.Config.User}
	if config.Config.WorkingDir != "" {
		defaults.Directory = path.Join("/", config.Config.WorkingDir)
	}
	layers, err := from.Layers()
	if err != nil {
		return nil, fmt.Errorf("list the image's layers: %w", err)
	}
	if len(layers) > limits.layers {
		return nil, bad("it has more than %d layers", limits.layers)
	}
	return build(ctx, dir, defaults, limits, func(t *tree) error {
		gauge, err := newGauge(layers, progress)
		if err != nil {
			return err
		}
		for i, layer := range layers {
			if err := t.applyLayer(ctx, layer, func(read int64) { gauge.tell(i, read) }); err != nil {
				return fmt.Errorf("layer %d of %d: %w", i+1, len(layers), err)
			}
			gauge.tell(i+1, 0)
		}
		return t.nameHost()
	})
}

// gauge estimates progress within a layer, whose unpacked size is not known.
type gauge struct {
	// starts has each layer's offset among the stored bytes, and then their total.
	starts   []int64
	progress func(done, total int64)
}

func newGauge(layers []v1.Layer, progress func(done, total int64)) (gauge, error) {
	g := gauge{[]int64{0}, progress}
	for i := 0; progress != nil && i < len(layers); i++ {
		size, err := layers[i].Size()
		if err != nil {
			return g, err
		}
		g.starts = append(g.starts, g.starts[i]+min(max(size, 0), usual.bytes))
	}
	return g, nil
}

func (g gauge) tell(layer int, unpacked int64) {
	const usualRatio = 3
	if last := len(g.starts) - 1; g.progress != nil {
		g.progress(min(g.starts[layer]+unpacked/usualRatio, g.starts[min(layer+1, last)]), g.starts[last])
	}
}

// metered is a layer's unpacked stream. Bounding it bounds headers and padding too.
type metered struct {
	io.Reader
	ctx  context.Context //nolint:containedctx // a Reader has no other way to get it
	tree *tree
	read int64
	tell func(read int64)
	// failure is the source's own, as against what the archive's reader makes of it.
	failure error
}

func (m *metered) Read(into []byte) (int, error) {
	if m.failure = context.Cause(m.ctx); m.failure != nil {
		return 0, m.failure
	}
	count, err := m.Reader.Read(into)
	if m.read>>20 != (m.read+int64(count))>>20 {
		m.tell(m.read)
	}
	m.read += int64(count)
	if m.tree.streamed += int64(count); m.tree.streamed > m.tree.limits.bytes {
		err = bad("it holds more than %d MiB", m.tree.limits.bytes>>20)
	}
	if err != io.EOF { //nolint:errorlint // a Reader returns it bare
		m.failure = err
	}
	return count, err
}

func (t *tree) applyLayer(ctx context.Context, layer v1.Layer, tell func(read int64)) error {
	unpacked, err := layer.Uncompressed()
	if err != nil {
		return err
	}
	defer unpacked.Close()
	t.layer++
	stream := &metered{Reader: unpacked, ctx: ctx, tree: t, tell: tell}
	// To the very end, where the source checks the layer's digest.
	if err = t.applyArchive(tar.NewReader(stream)); err == nil {
		_, err = io.Copy(io.Discard, stream)
	}
	if stream.failure != nil {
		return stream.failure
	}
	return err
}

func (t *tree) applyArchive(entries *tar.Reader) error {
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return bad("it is not a sound tar archive: %v", err)
		}
		if err := t.applyEntry(header, entries); err != nil {
			return err
		}
	}
}

func entryPath(name string) (string, error) {
	if len(name) > longestPath {
		return "", bad("the path %.80q is too long", name)
	}
	if clean := path.Clean(strings.TrimLeft(name, "/")); clean == ".." || strings.HasPrefix(clean, "../") || strings.ContainsRune(name, 0) {
		return "", bad("the path %.200q leads out of the image", name)
	}
	return path.Join("/", name), nil
}

func (t *tree) applyEntry(header *tar.Header, data io.Reader) error {
	name, err := entryPath(header.Name)
	if err != nil {
		return err
	}
	if name == "/" || header.Typeflag == tar.TypeXGlobalHeader {
		return t.spendEntry(0)
	}
	if strings.HasPrefix(path.Base(name), whiteoutPrefix) {
		return t.remove(path.Dir(name), path.Base(name))
	}
	if min(header.Uid, header.Gid) < 0 || max(header.Uid, header.Gid) >= guestwire.IDCount {
		return bad("%.200q belongs to %d:%d, but ids must be below %d", name, header.Uid, header.Gid, guestwire.IDCount)
	}
	// Only the entry's type says what it is, whatever its mode claims.
	n := &node{mode: permissions(header.FileInfo().Mode()), uid: header.Uid, gid: header.Gid, modified: header.ModTime}
	switch header.Typeflag {
	case tar.TypeDir:
		n.mode |= fs.ModeDir
	case tar.TypeSymlink:
		n.mode, n.target = fs.ModeSymlink|0o777, header.Linkname
	case tar.TypeLink:
		n, err = t.linkedTo(header.Linkname)
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		n.content, err = t.storeEntry(header, data)
	default:
		// A device or a pipe is left out, yet hides what was there.
		return t.remove(path.Dir(name), whiteoutPrefix+path.Base(name))
	}
	if err != nil {
		return err
	}
	return t.place(name, n)
}

func (t *tree) storeEntry(header *tar.Header, data io.Reader) (*content, error) {
	sparse := header.Typeflag == tar.TypeGNUSparse
	for key := range header.PAXRecords {
		sparse = sparse || strings.HasPrefix(key, "GNU.sparse.")
	}
	if sparse {
		if err := t.spendUnbacked(header.Size); err != nil {
			return nil, err
		}
	}
	return t.store(header.Size, func(to io.Writer) error {
		_, err := io.CopyBuffer(to, data, t.buffer)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return bad("its archive is cut short")
		}
		return err
	})
}

func permissions(mode fs.FileMode) fs.FileMode {
	return mode & (fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky)
}

// linkedTo returns another name's worth of the file that a hard link names.
func (t *tree) linkedTo(target string) (*node, error) {
	name, err := entryPath(target)
	if err != nil {
		return nil, err
	}
	folder, err := t.resolve(path.Dir(name), false)
	if err != nil {
		return nil, err
	}
	if folder.isFolder() {
		if n := folder.children[path.Base(name)]; n.isFile() || n.isLink() {
			twin := *n
			return &twin, nil
		}
	}
	return nil, bad("a hard link leads to %.200q, which is no file of the image", target)
}

// remove applies a whiteout, which spares what its own layer has made.
func (t *tree) remove(dir, whiteout string) error {
	folder, err := t.resolve(dir, false)
	if err := errors.Join(err, t.spendEntry(0)); err != nil || !folder.isFolder() {
		return err
	}
	if whiteout != opaqueWhiteout {
		return t.prune(folder, whiteout[len(whiteoutPrefix):])
	}
	return t.pruneAll(folder)
}

func (t *tree) pruneAll(folder *node) error {
	for name := range folder.children {
		if err := t.prune(folder, name); err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) prune(folder *node, name string) error {
	n := folder.children[name]
	if err := t.spendSteps(1); err != nil || n == nil {
		return err
	}
	if err := t.pruneAll(n); err != nil {
		return err
	}
	if n.layer < t.layer && len(n.children) == 0 {
		delete(folder.children, name)
	}
	return nil
}
