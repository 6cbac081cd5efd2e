// Package images finds an OCI image in an archive or a registry. All of it is
// taken for hostile: what is read is bounded and checked against its digests,
// no name in it becomes a path, and a pull contacts only what the operator listed.
package images

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"runtime"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	maxLayers        = 256
	maxDocumentBytes = 4 << 20
)

var (
	// ErrInvalid is the fault of an image, or of its name.
	ErrInvalid = errors.New("the image cannot be imported")
	// ErrRefused means that the operator's configuration does not allow a pull.
	ErrRefused = errors.New("not in this tenant's image_registries")
	// ErrTooLarge means that an image needs more room than it was given.
	ErrTooLarge = errors.New("the image is too large")
)

var platform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}

func invalid(format string, arguments ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, arguments...))
}

// checkRepeats bounds how often the same stored bytes are read. Room does not:
// a blob of any size can unpack to nothing.
func checkRepeats(layers []v1.Descriptor) error {
	const free, largest = 64 << 20, 1 << 40
	sizes := map[v1.Hash]int64{}
	var once, again int64
	for _, layer := range layers {
		size, listed := sizes[layer.Digest]
		switch {
		case layer.Size < 0 || layer.Size > largest || listed && size != layer.Size:
			return invalid("its manifest gives layer %s a wrong size", layer.Digest)
		case listed:
			again += layer.Size
		default:
			sizes[layer.Digest], once = layer.Size, once+layer.Size
		}
	}
	if again > once+free {
		return invalid("it names the same layers too often")
	}
	return nil
}

// Checked is an image whose layers are bounded as they are read, and verified at their end.
type Checked struct {
	v1.Image
	// ID is the digest of its configuration, which covers its layers.
	ID     string
	layers []v1.Layer
}

// Check lets image's layers unpack to at most room bytes in all.
func Check(image v1.Image, room int64) (*Checked, error) {
	config, err := image.ConfigFile()
	if err != nil {
		return nil, invalid("its configuration: %w", err)
	}
	if config.OS != "" && config.OS != platform.OS || config.Architecture != "" && config.Architecture != platform.Architecture {
		return nil, invalid("it is for %.32q, and this host needs %s", config.OS+"/"+config.Architecture, platform)
	}
	digests := config.RootFS.DiffIDs
	if len(digests) == 0 || len(digests) > maxLayers {
		return nil, invalid("it has %d layers, and must have from 1 to %d", len(digests), maxLayers)
	}
	layers, err := image.Layers()
	if err != nil {
		return nil, invalid("its layers: %w", err)
	}
	if len(layers) != len(digests) {
		return nil, invalid("it has %d layers, and its configuration lists %d", len(layers), len(digests))
	}
	raw, err := image.RawConfigFile()
	if err != nil {
		return nil, invalid("its configuration: %w", err)
	}
	checked, left := &Checked{Image: image, ID: fmt.Sprintf("sha256:%x", sha256.Sum256(raw))}, &atomic.Int64{}
	left.Store(room)
	for i, each := range layers {
		checked.layers = append(checked.layers, &layer{Layer: each, digest: digests[i], left: left})
	}
	return checked, nil
}

// Layers implements v1.Image.
func (c *Checked) Layers() ([]v1.Layer, error) { return c.layers, nil }

type layer struct {
	v1.Layer
	digest v1.Hash
	// left is shared by the image's layers.
	left *atomic.Int64
}

func (l *layer) DiffID() (v1.Hash, error) { return l.digest, nil }

func (l *layer) Uncompressed() (io.ReadCloser, error) {
	content, err := l.Layer.Uncompressed()
	if err != nil {
		return nil, invalid("layer %s: %w", l.digest, err)
	}
	return &layerReader{ReadCloser: content, layer: l, sum: sha256.New()}, nil
}

type layerReader struct {
	io.ReadCloser
	layer *layer
	sum   hash.Hash
}

func (r *layerReader) Read(buffer []byte) (int, error) {
	l := r.layer
	n, err := r.ReadCloser.Read(buffer)
	r.sum.Write(buffer[:n])
	switch {
	case l.left.Add(-int64(n)) < 0:
		return 0, ErrTooLarge
	case err == nil:
	case !errors.Is(err, io.EOF):
		err = invalid("layer %s: %w", l.digest, err)
	case fmt.Sprintf("sha256:%x", r.sum.Sum(nil)) != l.digest.String():
		err = invalid("layer %s does not match its digest", l.digest)
	}
	return n, err
}
