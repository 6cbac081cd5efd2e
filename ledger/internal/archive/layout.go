package archive

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

// Facts of the zip format.
const (
	localSignature   = "PK\x03\x04"
	end64Signature   = "PK\x06\x06"
	locatorSignature = "PK\x06\x07"
	endSignature     = "PK\x05\x06"

	localHeaderSize     = 30
	directoryHeaderSize = 46
	end64Size           = 56
	locatorSize         = 20
	endSize             = 22
	hasDescriptorFlag   = 8
)

var (
	le = binary.LittleEndian

	errStrayBytes = errors.New("the zip file holds bytes that belong to no member")
)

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
	start, size, err := findDirectory(src, len(files))
	if err != nil {
		return err
	}
	for _, f := range files {
		size -= uint64(directoryHeaderSize + len(f.Name) + len(f.Extra) + len(f.Comment))
	}
	if !slices.Contains(ends, int64(start)) || size != 0 {
		return errStrayBytes
	}
	return nil
}

// findDirectory returns the directory's place, if the file's last records leave
// no doubt of it. Some readers count back from them, and others go by the offset.
func findDirectory(src *source, members int) (start, size uint64, _ error) {
	const all = end64Size + locatorSize + endSize
	tail, err := peek(src, src.size-all, all)
	if err != nil {
		return 0, 0, err
	}
	if len(tail) < all {
		return 0, 0, errStrayBytes
	}
	end64, locator, end := tail, tail[end64Size:], tail[end64Size+locatorSize:]
	start, size = uint64(le.Uint32(end[16:])), uint64(le.Uint32(end[12:]))
	follows, sound := uint64(src.size-endSize), bytes.HasPrefix(end, []byte(endSignature)) && le.Uint16(end[20:]) == 0
	if bytes.HasPrefix(locator, []byte(locatorSignature)) {
		agrees := func(short, long uint64) bool { return short == long || short == math.MaxUint32 }
		follows = uint64(src.size - all)
		sound = sound && bytes.HasPrefix(end64, []byte(end64Signature)) && le.Uint64(locator[8:]) == follows &&
			le.Uint64(end64[32:]) == uint64(members) &&
			agrees(start, le.Uint64(end64[48:])) && agrees(size, le.Uint64(end64[40:]))
		start, size = le.Uint64(end64[48:]), le.Uint64(end64[40:])
	}
	if !sound || start > follows || size != follows-start {
		return 0, 0, errStrayBytes
	}
	return start, size, nil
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
