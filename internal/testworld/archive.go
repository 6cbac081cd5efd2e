package testworld

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"time"
)

// Archives carry one date, so that a package's digest never changes.
var builtAt = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)

// member is a file of an archive, or a folder if its name ends in "/".
type member struct{ name, content string }

// padded adds the package's padding, if it has any, under a name.
func padded(members []member, p *Package, name string) []member {
	if p.Padding == 0 {
		return members
	}
	padding, _ := io.ReadAll(Noise(p.Padding))
	return append(members, member{name, string(padding)})
}

func zipped(members []member) ([]byte, error) {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for _, m := range members {
		out, err := archive.CreateHeader(&zip.FileHeader{Name: m.name, Modified: builtAt})
		if err != nil {
			return nil, err
		}
		if _, err := io.WriteString(out, m.content); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return file.Bytes(), err
}

func tarGzipped(members []member) ([]byte, error) {
	var file bytes.Buffer
	archive := tar.NewWriter(&file)
	for _, m := range members {
		header := &tar.Header{Name: m.name, Size: int64(len(m.content)), Mode: 0o644, ModTime: builtAt}
		if strings.HasSuffix(m.name, "/") || strings.HasPrefix(m.content, "#!") {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := io.WriteString(archive, m.content); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return gzipped(file.Bytes()), err
}

func gzipped(content []byte) []byte {
	var file bytes.Buffer
	out := gzip.NewWriter(&file)
	// A buffer takes every write.
	_, _ = out.Write(content)
	_ = out.Close()
	return file.Bytes()
}
