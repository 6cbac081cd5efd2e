//go:build linux

package template

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/erofs/go-erofs"

	"github.com/glassbox/glassbox/hostagent/internal/image"
	"github.com/glassbox/glassbox/internal/guestwire"
)

// The files of an image's folder. Kernel modules lie beside them.
const (
	rootFile     = image.RootFile
	kernelFile   = "kernel"
	manifestFile = image.ManifestFile

	bootFolder = "/glassbox-boot"
)

// manifest says what is in an image. Digests are SHA-256, in hex.
type manifest struct {
	Version       int               `json:"version"`
	KernelRelease string            `json:"kernel_release"`
	Kernel        string            `json:"kernel_sha256"`
	Root          string            `json:"root_sha256"`
	Packages      []debianPackage   `json:"packages"`
	Executables   map[string]string `json:"executables"`
}

type debianPackage struct {
	Name         string `json:"name"`
	Version      string `json:"version"`
	Architecture string `json:"architecture"`
}

var errIncompleteArchive = errors.New("the root archive is incomplete")

// writeImage turns a root file system's tar stream into an image's folder.
// Nothing is unpacked on the host, so it needs no privilege.
func writeImage(dir string, archive io.Reader) error {
	root, err := os.Create(filepath.Join(dir, rootFile))
	if err != nil {
		return err
	}
	defer root.Close()
	writer := imageWriter{erofs.Create(root, erofs.WithTempDir(dir)), map[string]string{}}
	for entries := tar.NewReader(archive); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errIncompleteArchive, err)
		}
		name := path.Join("/", header.Name)
		if path.Dir(name) == bootFolder {
			err = saveFile(filepath.Join(dir, path.Base(name)), entries)
		} else if name != bootFolder {
			err = writer.add(name, header, entries)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if len(writer.executables) == 0 {
		return errIncompleteArchive
	}
	if err := writer.Close(); err != nil {
		return err
	}
	return writeManifest(dir, writer.executables)
}

func saveFile(path string, content io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

type imageWriter struct {
	*erofs.Writer
	executables map[string]string
}

func (w imageWriter) add(name string, header *tar.Header, content io.Reader) (err error) {
	mode := header.FileInfo().Mode()
	switch header.Typeflag {
	case tar.TypeDir:
		err = w.Mkdir(name, mode)
	case tar.TypeSymlink:
		err = w.Symlink(header.Linkname, name)
	case tar.TypeLink: // which the EROFS writer lacks
		err = w.Symlink(path.Join("/", header.Linkname), name)
	case tar.TypeReg:
		err = w.addFile(name, content, mode&0o111 != 0)
	default:
		return nil // the guest makes its own /dev
	}
	if err != nil {
		return err
	}
	// Shifted here, the ids need no mapping in the guest.
	return errors.Join(
		w.Chown(name, guestwire.IDBase+header.Uid, guestwire.IDBase+header.Gid),
		w.Chmod(name, mode), w.Chtimes(name, header.ModTime, header.ModTime),
	)
}

func (w imageWriter) addFile(name string, content io.Reader, executable bool) error {
	file, err := w.Create(name)
	if err != nil {
		return err
	}
	digest := sha256.New()
	_, err = io.Copy(file, io.TeeReader(content, digest))
	if executable {
		w.executables[name] = hex.EncodeToString(digest.Sum(nil))
	}
	return errors.Join(err, file.Close())
}

func writeManifest(dir string, executables map[string]string) error {
	release, err := os.ReadFile(filepath.Join(dir, "kernel-release"))
	if err != nil {
		return err
	}
	list, err := os.ReadFile(filepath.Join(dir, "packages"))
	if err != nil {
		return err
	}
	m := manifest{Version: 1, KernelRelease: string(bytes.TrimSpace(release)), Executables: executables}
	for line := range strings.Lines(string(list)) {
		var p debianPackage
		if _, err := fmt.Sscan(line, &p.Name, &p.Version, &p.Architecture); err != nil {
			return fmt.Errorf("package list: %q: %w", line, err)
		}
		m.Packages = append(m.Packages, p)
	}
	if m.Kernel, err = digestFile(filepath.Join(dir, kernelFile)); err != nil {
		return err
	}
	if m.Root, err = digestFile(filepath.Join(dir, rootFile)); err != nil {
		return err
	}
	return writeJSON(filepath.Join(dir, manifestFile), m)
}

// bootManifest is the base's manifest, with the root in rootDir in place of its own.
func bootManifest(baseDir, rootDir string) (manifest, error) {
	var m manifest
	if err := readJSON(filepath.Join(baseDir, manifestFile), &m); err != nil || rootDir == baseDir {
		return m, err
	}
	own, err := image.ReadManifest(rootDir)
	if err != nil {
		return m, err
	}
	m.Executables = own.Executables
	if m.Root, err = digestFile(filepath.Join(rootDir, rootFile)); err == nil && m.Root != own.Root {
		err = fmt.Errorf("the root of the image in %s was altered; build the template again", rootDir)
	}
	return m, err
}

func digestFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	digest := sha256.New()
	_, err = io.Copy(digest, file)
	return hex.EncodeToString(digest.Sum(nil)), err
}
