package archive

import (
	"archive/zip"
	"bufio"
	"compress/flate"
	"errors"
	"hash/crc32"
	"io"
)

// This file closes two holes that package zip leaves in a member's content.

// checkedEnd is a reader whose end counts only if atEnd agrees.
type checkedEnd struct {
	io.Reader
	atEnd func() error
}

func (c checkedEnd) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		if refusal := c.atEnd(); refusal != nil {
			err = refusal
		}
	}
	return n, err
}

// inflateWhole refuses bytes after the deflate stream, which nothing would verify.
func inflateWhole(compressed io.Reader) io.ReadCloser {
	rest := bufio.NewReader(compressed) // Given one, flate reads no further than it must.
	return io.NopCloser(checkedEnd{flate.NewReader(rest), func() error {
		switch _, err := rest.Peek(1); {
		case err == nil:
			return errors.New("bytes follow its compressed content")
		case !errors.Is(err, io.EOF):
			return err
		}
		return nil
	}})
}

// wantZeroCRC checks the one CRC that package zip takes to mean "none".
func wantZeroCRC(content io.Reader) io.Reader {
	sum := crc32.NewIEEE()
	return checkedEnd{io.TeeReader(content, sum), func() error {
		if sum.Sum32() != 0 {
			return zip.ErrChecksum
		}
		return nil
	}}
}
