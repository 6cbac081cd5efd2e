//go:build linux

package packages

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/internal/freespace"
)

// An entry is one line, "glassbox-package-cache 1 SHA256 SIZE CONTENT-TYPE",
// then the content. Nothing is synced, so one that is not so, or not whole, is a miss.
const entryMagic = "glassbox-package-cache 1 "

// Cache is one tenant's packages and indexes. Several processes may share its folder.
type Cache struct {
	dir   string
	limit int64
	// spooling is the size of the entries being written.
	spooling atomic.Int64

	mu sync.Mutex
	// room is what may be added before the folder is measured again.
	room int64
}

// NewCache touches nothing until it has something to keep.
func NewCache(dataDir, tenant string, limit uint64) *Cache {
	name := sha256.Sum256([]byte(tenant))
	return &Cache{dir: filepath.Join(dataDir, "packages", "v1", hex.EncodeToString(name[:16])), limit: int64(min(limit, 1<<62))}
}

type key [sha256.Size]byte

func keyOf(parts ...string) key { return sha256.Sum256(fmt.Appendf(nil, "%q", parts)) }

func (c *Cache) path(k key) string { return filepath.Join(c.dir, hex.EncodeToString(k[:])) }

// entry is a cached response.
type entry struct {
	*io.SectionReader
	io.Closer
	sha256, contentType string
}

// open returns nil for a miss.
func (c *Cache) open(k key) *entry {
	if c.limit == 0 {
		return nil
	}
	file, err := os.Open(c.path(k))
	if err != nil {
		return nil
	}
	line, err := bufio.NewReader(file).ReadSlice('\n')
	rest, known := strings.CutPrefix(strings.TrimSuffix(string(line), "\n"), entryMagic)
	info, failed := file.Stat()
	fields := strings.SplitN(rest, " ", 3)
	if err != nil || failed != nil || !known || len(fields) < 3 || fields[1] != fmt.Sprintf("%020d", info.Size()-int64(len(line))) {
		file.Close()
		return nil
	}
	_ = os.Chtimes(file.Name(), time.Time{}, time.Now()) // only orders eviction
	return &entry{io.NewSectionReader(file, int64(len(line)), info.Size()-int64(len(line))), file, fields[0], fields[2]}
}

func (c *Cache) remove(k key) { _ = os.Remove(c.path(k)) } // it may have been evicted

// spool is an entry being written. It has no name, so a crash leaves nothing.
type spool struct {
	cache      *Cache
	file       *os.File
	head, size int64
	limit      int64
}

// spool returns nil where nothing can be kept. It takes atLeast bytes, whatever the cache's size.
func (c *Cache) spool(contentType string, atLeast int64) *spool {
	s := &spool{cache: c, limit: max(c.limit, atLeast)}
	if s.limit == 0 || os.MkdirAll(c.dir, 0o700) != nil || freespace.Check(c.dir) != nil {
		return nil
	}
	var err error
	if s.file, err = os.OpenFile(c.dir, unix.O_TMPFILE|os.O_RDWR, 0o600); err != nil {
		return nil
	}
	written, err := fmt.Fprintf(s.file, "%s%64s %20s %.200s\n", entryMagic, "", "", contentType)
	if s.head = int64(written); err != nil {
		s.close()
		return nil
	}
	return s
}

var errNoRoom = errors.New("no room in the cache")

func (s *spool) write(data []byte) error {
	const checkEvery = 8 << 20
	before := s.size
	s.size += int64(len(data))
	if s.cache.spooling.Add(int64(len(data))) > s.limit || before/checkEvery != s.size/checkEvery && freespace.Check(s.cache.dir) != nil {
		return errNoRoom
	}
	_, err := s.file.Write(data)
	return err
}

func (s *spool) content() *io.SectionReader { return io.NewSectionReader(s.file, s.head, s.size) }

func (s *spool) close() {
	s.cache.spooling.Add(-s.size)
	s.file.Close()
}

// keep gives the entry its name. A cache that cannot is only slower.
func (s *spool) keep(k key, sum []byte) {
	c := s.cache
	if _, err := s.file.WriteAt(fmt.Appendf(nil, "%x %020d", sum, s.size), int64(len(entryMagic))); err != nil || onDisk(s.head+s.size) > c.limit {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(k)
	_ = unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", s.file.Fd()), unix.AT_FDCWD, c.path(k), unix.AT_SYMLINK_FOLLOW)
	if c.room -= onDisk(s.head + s.size); c.room < 0 {
		c.evict()
	}
}

func onDisk(size int64) int64 { return (size + 4095) &^ 4095 }

// evict removes the least recently used entries of a cache that is too large.
func (c *Cache) evict() {
	names, _ := os.ReadDir(c.dir)
	var files []fs.FileInfo
	var total int64
	for _, name := range names {
		if info, err := name.Info(); err == nil {
			files, total = append(files, info), total+onDisk(info.Size())
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return cmp.Compare(a.ModTime().UnixNano(), b.ModTime().UnixNano()) })
	// A little more goes, so that a full cache is not measured for every file.
	// That much is also all that each other process can add unseen.
	slack := c.limit / 32
	for full := total > c.limit; full && total > c.limit-slack && len(files) > 0; files = files[1:] {
		_ = os.Remove(filepath.Join(c.dir, files[0].Name()))
		total -= onDisk(files[0].Size())
	}
	c.room = min(c.limit-total, slack)
}
