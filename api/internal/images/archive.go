package images

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/glassbox/glassbox/internal/freespace"
)

const maxEntries = 10_000

// Unpack stores an archive of at most room bytes in the folder scratch, and
// returns the image in it, which reads from there.
func Unpack(archive io.Reader, scratch string, room int64) (v1.Image, error) {
	file, err := os.Create(filepath.Join(scratch, "archive.tar"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := receive(archive, file, room); err != nil {
		return nil, err
	}
	sizes := map[string]int64{}
	if err := eachEntry(file, func(name string, header *tar.Header, _ io.Reader) error {
		size := header.Size
		if header.Typeflag != tar.TypeReg {
			size = math.MaxInt64 // A link may lead to anything.
		}
		sizes[name] = max(sizes[name], size)
		return nil
	}); err != nil {
		return nil, err
	}
	if _, found := sizes["index.json"]; found {
		return fromLayout(file, filepath.Join(scratch, "layout"))
	}
	if _, found := sizes["manifest.json"]; found {
		return fromDocker(file.Name(), sizes)
	}
	return nil, invalid("it has neither manifest.json nor index.json; make it with `docker save`, not `docker export`")
}

func receive(archive io.Reader, file *os.File, room int64) error {
	buffered := bufio.NewReader(archive)
	archive = buffered
	if magic, err := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		if archive, err = gzip.NewReader(buffered); err != nil {
			return invalid("%w", err)
		}
	} else if err != nil && !errors.Is(err, io.EOF) {
		return invalid("%w", err)
	}
	return store(file, io.LimitReader(archive, room+1), room)
}

// store leaves the ledger its reserve. A failure to read is the image's.
func store(file *os.File, content io.Reader, room int64) error {
	for {
		if err := freespace.Check(filepath.Dir(file.Name())); err != nil {
			return err
		}
		n, err := io.CopyN(file, content, 16<<20)
		_, ofFile := errors.AsType[*fs.PathError](err)
		switch room -= n; {
		case room < 0:
			return ErrTooLarge
		case errors.Is(err, io.EOF):
			return nil
		case ofFile:
			return err
		case err != nil:
			return invalid("%w", err)
		}
	}
}

func eachEntry(file *os.File, visit func(name string, header *tar.Header, content io.Reader) error) error {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	entries := tar.NewReader(file)
	for range maxEntries {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return invalid("it is not a whole tar file, plain or gzipped: %w", err)
		}
		// A sparse entry reads as far more than was sent.
		sparse := header.Typeflag == tar.TypeGNUSparse
		for key := range header.PAXRecords {
			sparse = sparse || strings.HasPrefix(key, "GNU.sparse.")
		}
		if sparse || len(header.Name) > 1024 {
			return invalid("%.80q is sparse, or its name is too long", header.Name)
		}
		if err := visit(path.Clean(header.Name), header, entries); err != nil {
			return err
		}
	}
	return invalid("it has more than %d entries; make it with `docker save`, not `docker export`", maxEntries)
}

// fromDocker first bounds the documents that the library reads whole.
func fromDocker(file string, sizes map[string]int64) (v1.Image, error) {
	if sizes["manifest.json"] > maxDocumentBytes {
		return nil, invalid("its manifest.json is a link, or larger than 4 MiB")
	}
	manifest, err := tarball.LoadManifest(func() (io.ReadCloser, error) { return os.Open(file) })
	switch {
	case err != nil:
		return nil, invalid("its manifest.json: %w", err)
	case len(manifest) != 1:
		return nil, invalid("it holds %d images; save just one", len(manifest))
	case sizes[path.Clean(manifest[0].Config)] > maxDocumentBytes || len(manifest[0].Layers) > maxLayers:
		return nil, invalid("its configuration is larger than 4 MiB, or it has more than %d layers", maxLayers)
	}
	info, err := os.Stat(file)
	if err != nil {
		return nil, err
	}
	left := &atomic.Int64{}
	left.Store(6*info.Size() + 256<<20)
	image, err := tarball.Image(func() (io.ReadCloser, error) {
		opened, err := os.Open(file)
		return rationed{opened, left}, err
	}, nil)
	if err != nil {
		return nil, invalid("%w", err)
	}
	return image, nil
}

// rationed bounds how often an archive is read: the library compresses a layer each time that it is listed.
type rationed struct {
	io.ReadSeekCloser
	left *atomic.Int64
}

func (r rationed) Read(p []byte) (int, error) {
	n, err := r.ReadSeekCloser.Read(p)
	if r.left.Add(-int64(n)) < 0 {
		return 0, invalid("it names the same layers too often")
	}
	return n, err
}

var blobName = regexp.MustCompile(`^blobs/sha256/[0-9a-f]{64}$`)

// fromLayout takes out only plain files that have a layout's own names.
func fromLayout(file *os.File, dir string) (v1.Image, error) {
	if err := os.MkdirAll(filepath.Join(dir, "blobs", "sha256"), 0o700); err != nil {
		return nil, err
	}
	if err := eachEntry(file, func(name string, header *tar.Header, content io.Reader) error {
		isBlob := blobName.MatchString(name)
		if header.Typeflag != tar.TypeReg || !isBlob && name != "index.json" {
			return nil
		}
		out, err := os.Create(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		sum := sha256.New()
		if err := errors.Join(store(out, io.TeeReader(content, sum), header.Size), out.Close()); err != nil {
			return err
		}
		if isBlob && fmt.Sprintf("%x", sum.Sum(nil)) != path.Base(name) {
			return invalid("%s does not match its digest", name)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	if err := errors.Join(os.Remove(file.Name()), smallDocument(dir, "index.json")); err != nil {
		return nil, err
	}
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return nil, invalid("its index.json: %w", err)
	}
	return pick(dir, index)
}

func smallDocument(dir, name string) error {
	if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Size() > maxDocumentBytes {
		return invalid("its %s is missing, or larger than 4 MiB", name)
	}
	return nil
}

func blob(digest v1.Hash) string { return path.Join("blobs", digest.Algorithm, digest.Hex) }

// pick follows indexes to the one image for this host.
func pick(dir string, index v1.ImageIndex) (v1.Image, error) {
	const maxDepth = 4
	for range maxDepth {
		listed, err := index.IndexManifest()
		if err != nil {
			return nil, invalid("its index: %w", err)
		}
		// One image may be listed under several tags.
		var chosen v1.Descriptor
		fitting := map[v1.Hash]bool{}
		for _, each := range listed.Manifests {
			if (each.MediaType.IsImage() || each.MediaType.IsIndex()) && (each.Platform == nil || each.Platform.Satisfies(platform)) {
				chosen, fitting[each.Digest] = each, true
			}
		}
		if len(fitting) != 1 {
			return nil, invalid("it holds %d images for %s; save just one", len(fitting), platform)
		}
		if err := smallDocument(dir, blob(chosen.Digest)); err != nil {
			return nil, err
		}
		if chosen.MediaType.IsImage() {
			return imageIn(dir, index, chosen.Digest)
		}
		if index, err = index.ImageIndex(chosen.Digest); err != nil {
			return nil, invalid("its index: %w", err)
		}
	}
	return nil, invalid("its indexes lie more than %d deep", maxDepth)
}

func imageIn(dir string, index v1.ImageIndex, digest v1.Hash) (v1.Image, error) {
	image, err := index.Image(digest)
	if err != nil {
		return nil, invalid("its manifest: %w", err)
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, invalid("its manifest: %w", err)
	}
	for _, layer := range manifest.Layers {
		if info, err := os.Stat(filepath.Join(dir, blob(layer.Digest))); err != nil || info.Size() != layer.Size {
			return nil, invalid("its %s is missing, or not of the size that its manifest says", blob(layer.Digest))
		}
	}
	if err := checkRepeats(manifest.Layers); err != nil {
		return nil, err
	}
	return image, smallDocument(dir, blob(manifest.Config.Digest))
}
