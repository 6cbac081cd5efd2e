package archive

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Facts of the zip format.
const (
	localSignature     = "PK\x03\x04"
	directorySignature = "PK\x01\x02"
	endSignature       = "PK\x05\x06"

	localHeaderSize   = 30
	endSize           = 22
	hasDescriptorFlag = 8
)

var le = binary.LittleEndian

// peek returns up to n bytes at offset.
func peek(src *source, offset int64, n int) ([]byte, error) {
	b := make([]byte, n)
	n, err := src.ReadAt(b, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return b[:n], err
}

// beginsLikeBundle recognises a bundle by its first member, so that one which
// lost its end reads as damaged rather than as some other file.
func beginsLikeBundle(src *source) bool {
	head, err := peek(src, 0, localHeaderSize+len(Format))
	if err != nil || !bytes.HasPrefix(head, []byte(localSignature)) {
		return false
	}
	return strings.HasPrefix(Format, string(head[min(len(head), localHeaderSize):]))
}

// checkLayout checks that the members lie end to end from the first byte up to
// the directory, under the names that it gives them. Otherwise another zip
// reader could find content that was never verified.
func checkLayout(src *source, files []*zip.File) error {
	// ends holds where the previous member may end: its descriptor's size varies.
	ends := []int64{0}
	for _, f := range files {
		data, err := f.DataOffset()
		if err != nil {
			return fmt.Errorf("member %q: %w", f.Name, err)
		}
		found := false
		for _, start := range ends {
			local, err := peek(src, start, localHeaderSize+len(f.Name))
			if err != nil {
				return err
			}
			found = found || describes(local, f, data-start)
		}
		if !found || f.CompressedSize64 > uint64(src.size) {
			return fmt.Errorf("member %q is not where and what the zip's directory says", f.Name)
		}
		end := data + int64(f.CompressedSize64)
		if ends = []int64{end}; f.Flags&hasDescriptorFlag != 0 {
			ends = []int64{end + 12, end + 16, end + 20, end + 24}
		}
	}
	at := func(signature string) func(int64) bool {
		return func(offset int64) bool {
			b, err := peek(src, offset, len(signature))
			return err == nil && string(b) == signature
		}
	}
	if !slices.ContainsFunc(ends, at(directorySignature)) || !at(endSignature)(src.size-endSize) {
		return errors.New("the zip file holds bytes that belong to no member")
	}
	return nil
}

// describes says whether local is a local header for f that takes size bytes.
func describes(local []byte, f *zip.File, size int64) bool {
	if len(local) != localHeaderSize+len(f.Name) || !bytes.HasPrefix(local, []byte(localSignature)) {
		return false
	}
	method, name, extra := le.Uint16(local[8:]), int(le.Uint16(local[26:])), int(le.Uint16(local[28:]))
	return method == f.Method && name == len(f.Name) && string(local[localHeaderSize:]) == f.Name &&
		int64(localHeaderSize+name+extra) == size
}
