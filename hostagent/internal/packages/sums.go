//go:build linux

package packages

import (
	"archive/zip"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"hash"
	"io"
	"slices"

	"golang.org/x/mod/sumdb/dirhash"

	"github.com/glassbox/glassbox/internal/registry"
)

// maxModuleBytes is Go's own limit on a module, packed or not.
const maxModuleBytes = 500 << 20

var hashes = map[string]func() hash.Hash{
	registry.SHA1: sha1.New, registry.SHA256: sha256.New, registry.SHA384: sha512.New384, registry.SHA512: sha512.New,
}

// sums computes SHA-256, and whatever else a delivery will be compared with.
type sums struct {
	running map[string]hash.Hash
	// wantsZip is set where the file must be read again, as a Go module.
	wantsZip bool
}

func newSums(d *delivery) *sums {
	s := &sums{running: map[string]hash.Hash{registry.SHA256: sha256.New()}}
	wanted := slices.Clone(d.listed)
	for _, pin := range d.pins {
		wanted = append(wanted, pin.Digests...)
	}
	for _, digest := range wanted {
		if digest.Algorithm == registry.H1 {
			s.wantsZip = true
		} else if s.running[digest.Algorithm] == nil {
			s.running[digest.Algorithm] = hashes[digest.Algorithm]()
		}
	}
	return s
}

// room is how much must be spooled, even without a cache.
func (s *sums) room() int64 {
	if s.wantsZip {
		return maxModuleBytes
	}
	return 0
}

func (s *sums) write(data []byte) {
	for _, running := range s.running {
		running.Write(data)
	}
}

func (s *sums) sha256() []byte { return s.running[registry.SHA256].Sum(nil) }

func (s *sums) digests(content *io.SectionReader) (all []registry.Digest, _ error) {
	for algorithm, running := range s.running {
		all = append(all, registry.Digest{Algorithm: algorithm, Sum: string(running.Sum(nil))})
	}
	if !s.wantsZip {
		return all, nil
	}
	if content == nil {
		return nil, errors.New("the host has no room to check it against its pin")
	}
	// What is no module has no such digest, and so matches none.
	if digest, err := moduleDigest(content); err == nil {
		all = append(all, digest)
	}
	return all, nil
}

func moduleDigest(content *io.SectionReader) (registry.Digest, error) {
	archive, err := zip.NewReader(content, content.Size())
	if err != nil {
		return registry.Digest{}, err
	}
	var names []string
	files, left := map[string]*zip.File{}, uint64(maxModuleBytes)
	for _, file := range archive.File {
		if file.UncompressedSize64 > left || files[file.Name] != nil {
			return registry.Digest{}, errors.New("not a module")
		}
		names, files[file.Name], left = append(names, file.Name), file, left-file.UncompressedSize64
	}
	sum, err := dirhash.Hash1(names, func(name string) (io.ReadCloser, error) { return files[name].Open() })
	if err != nil {
		return registry.Digest{}, err
	}
	return registry.ParseDigest(sum)
}
