// Package sensitive decides which paths are sensitive to read. The guest's kernel
// gets a Bloom filter, which never misses a match; the host then matches exactly.
package sensitive

import (
	"bytes"
	"errors"
	"fmt"
	"hash/fnv"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxEntries keeps the filter sparse enough to rule out nearly every path.
	MaxEntries    = 1024
	maxEntryBytes = 4096
	maxNameBytes  = 255
	// anyProcess starts an entry for a file of every process but the reader.
	anyProcess = "/proc/*/"
)

// List is a set of sensitive paths and names.
type List struct {
	// Each ends with a slash, and names and processFiles also start with one, so
	// that only whole components match.
	folders, names, processFiles [][]byte
	bits                         []uint16
}

// New checks the entries and returns their list.
func New(entries []string) (*List, error) {
	entries = slices.Compact(slices.Sorted(slices.Values(entries)))
	if len(entries) > MaxEntries {
		return nil, fmt.Errorf("%d sensitive paths with the built-in ones, past the limit of %d: name their folders, or record all reads", len(entries), MaxEntries)
	}
	list := &List{}
	for _, entry := range entries {
		if err := list.add(entry); err != nil {
			return nil, fmt.Errorf("sensitive path %.80q %w", entry, err)
		}
	}
	return list, nil
}

func (l *List) add(entry string) error {
	clean := path.Clean(strings.TrimSpace(entry))
	rest, ofProcess := strings.CutPrefix(clean, anyProcess)
	parts := strings.Split(rest, "/")
	switch {
	case clean == "." || strings.ContainsRune(clean, 0) || slices.Contains(parts, ".."):
		return errors.New("names no file: give an absolute path, or a name such as .ssh")
	case clean == "/":
		return errors.New("covers everything: set reads.all instead")
	case parts[0] == "~" || strings.ContainsAny(rest, "*?"):
		return errors.New("is not expanded: give an absolute path, or a name such as .ssh, which matches in any folder")
	case len(clean) > maxEntryBytes || slices.ContainsFunc(parts, func(p string) bool { return len(p) > maxNameBytes }):
		return fmt.Errorf("is too long: a path has at most %d bytes, and a name %d", maxEntryBytes, maxNameBytes)
	case ofProcess:
		l.processFiles = append(l.processFiles, []byte("/"+rest+"/"))
		l.mark(parts[0])
	case path.IsAbs(clean):
		l.folders = append(l.folders, []byte(clean+"/"))
		l.mark(clean)
	default:
		l.names = append(l.names, []byte("/"+clean+"/"))
		l.mark(parts[0])
	}
	return nil
}

// mark mirrors in_filter in read.h, which tries each component of a path and
// each prefix that ends with one.
func (l *List) mark(key string) {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(key))
	l.bits = append(l.bits, uint16(hash.Sum32()), uint16(hash.Sum32()>>16))
}

// FilterBits returns the bits to set in the guest's filter.
func (l *List) FilterBits() []uint16 { return l.bits }

// Covers says whether it is sensitive for the process with this PID to read file.
func (l *List) Covers(file []byte, pid uint32) bool {
	file = slices.Concat([]byte("/"), bytes.TrimPrefix(file, []byte("/")), []byte("/"))
	contains := func(name []byte) bool { return bytes.Contains(file, name) }
	if slices.ContainsFunc(l.names, contains) ||
		slices.ContainsFunc(l.folders, func(folder []byte) bool { return bytes.HasPrefix(file, folder) }) {
		return true
	}
	rest, inProc := bytes.CutPrefix(file, []byte("/proc/"))
	owner, _, _ := bytes.Cut(rest, []byte("/"))
	number, err := strconv.ParseUint(string(owner), 10, 32)
	return inProc && err == nil && uint32(number) != pid && slices.ContainsFunc(l.processFiles, contains)
}
