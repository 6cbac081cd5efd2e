package store

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/wire"
)

const (
	sealEntrySize = wire.SealSize + 8 + 8 + checksumSize
	leafEntrySize = 8 + checksumSize
)

// Seal is a seal and the place in the files that it covers, which makes the
// seals an index of the events.
type Seal struct {
	wire.Seal
	At chain.Position
}

func (s Seal) entry() []byte {
	return withChecksum(be.AppendUint64(be.AppendUint64(s.Encode(), uint64(s.At.Headers)), uint64(s.At.Details)))
}

// Seals is a stream's charter, its seals, and their places in the host log, as
// they were when it was opened.
type Seals struct {
	Charter wire.Charter
	// Last is the newest whole seal.
	Last Seal
	// Logged is how many seals, from the first, are under a signed checkpoint.
	Logged uint64

	dir           string
	seals, leaves file
	// first is the offset of seal 0, after the charter.
	first int64
	torn  bool
}

// Exists says whether dir holds a stream. One that lacks its seals but has
// events exists too, and is damaged.
func Exists(dir string) (bool, error) {
	for _, name := range []string{sealsFile, headersFile} {
		info, err := os.Stat(filepath.Join(dir, name))
		if err == nil && (name == sealsFile || info.Size() > 0) {
			return true, nil
		}
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return false, err
		}
	}
	return false, nil
}

// OpenSeals opens the seals of the stream in dir for reading. It needs no lock.
func OpenSeals(dir string) (*Seals, error) { return openSeals(dir, os.O_RDONLY) }

func openSeals(dir string, flag int) (*Seals, error) {
	s := &Seals{dir: dir}
	var err error
	if s.seals, err = openFile(dir, sealsFile, flag); err == nil {
		s.leaves, err = openFile(dir, leavesFile, flag)
	}
	// Leaves are written after their seals, so they are counted before them.
	for _, load := range []func() error{s.loadLogged, s.loadCharter, s.loadLast} {
		if err == nil {
			err = load()
		}
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close closes the files.
func (s *Seals) Close() {
	s.seals.close()
	s.leaves.close()
}

func (s *Seals) loadLogged() error {
	size, err := s.leaves.size()
	if err != nil {
		return err
	}
	for s.Logged = uint64(size / leafEntrySize); s.Logged > 0; s.Logged-- {
		if b, err := s.leafEntry(s.Logged - 1); b != nil || err != nil {
			return err
		}
	}
	return nil
}

func (s *Seals) loadCharter() error {
	if err := s.seals.checkMagic(); err != nil {
		return err
	}
	b, err := io.ReadAll(s.seals.between(0, 2+wire.MaxCharter))
	if err != nil {
		return err
	}
	if len(b) < 2 || len(b) < 2+int(be.Uint16(b)) {
		return damaged(s.dir, errors.New("its charter is cut short"))
	}
	s.first = 2 + int64(be.Uint16(b))
	if s.Charter, err = wire.ParseCharter(b[2:s.first]); err != nil {
		return damaged(s.dir, err)
	}
	opening, err := s.At(0)
	if err == nil && (opening.At != chain.Start(s.Charter) || s.Charter.Stream.String() != filepath.Base(s.dir)) {
		return damaged(s.dir, errors.New("its charter is not the one that was sealed"))
	}
	return err
}

func (s *Seals) loadLast() error {
	size, err := s.seals.size()
	if err != nil {
		return err
	}
	count := uint64((size - s.first) / sealEntrySize)
	s.torn = size != s.offset(count)
	// Seals are synced one at a time, so only the last can be torn.
	if s.Last, err = s.At(count - 1); errors.Is(err, ErrDamaged) && !s.torn && count > 1 {
		s.torn = true
		s.Last, err = s.At(count - 2)
	}
	if err == nil && s.Logged > s.Last.Number+1 {
		return damaged(s.dir, fmt.Errorf("seal %d was logged and is gone", s.Last.Number+1))
	}
	return err
}

func (s *Seals) offset(number uint64) int64 { return s.first + int64(number)*sealEntrySize }

// At returns the seal with the given number.
func (s *Seals) At(number uint64) (Seal, error) {
	b, err := s.seals.entry(s.offset(number), sealEntrySize)
	if err != nil {
		return Seal{}, err
	}
	if b != nil {
		seal, err := wire.ParseSeal(b[:wire.SealSize])
		headers, details := be.Uint64(b[wire.SealSize:]), be.Uint64(b[wire.SealSize+8:])
		if err == nil && seal.Number == number && seal.Stream == s.Charter.Stream && (headers|details)>>62 == 0 {
			return Seal{seal, chain.Position{Count: seal.Count, Head: seal.Head, Headers: int64(headers), Details: int64(details)}}, nil
		}
	}
	return Seal{}, damaged(s.dir, fmt.Errorf("seal %d cannot be read", number))
}

// before returns the last sealed position that has at most count events.
func (s *Seals) before(count uint64) (chain.Position, error) {
	if s.Last.Count <= count {
		return s.Last.At, nil
	}
	found := chain.Start(s.Charter)
	for low, high := uint64(0), s.Last.Number; high-low > 1 && count > 0; {
		middle := low + (high-low)/2
		seal, err := s.At(middle)
		if err != nil {
			return found, err
		}
		if seal.Count <= count {
			low, found = middle, seal.At
		} else {
			high = middle
		}
	}
	return found, nil
}

func (s *Seals) leafEntry(number uint64) ([]byte, error) {
	return s.leaves.entry(int64(number)*leafEntrySize, leafEntrySize)
}

// LeafIndex returns where in the host log a logged seal is.
func (s *Seals) LeafIndex(number uint64) (uint64, error) {
	b, err := s.leafEntry(number)
	if err != nil {
		return 0, err
	}
	if b == nil {
		return 0, damaged(s.dir, fmt.Errorf("the place of seal %d in the host log cannot be read", number))
	}
	return be.Uint64(b), nil
}

// RecordLeaves notes that count seals, from the number first, are in the host
// log from index on. Without sync a power cut may lose that; the seals are
// then logged again, which is harmless.
func RecordLeaves(disk durable.Disk, dir string, first, count, index uint64, sync bool) error {
	f, err := openFile(dir, leavesFile, os.O_WRONLY)
	if err != nil {
		return err
	}
	defer f.close()
	var entries []byte
	for i := range count {
		entries = append(entries, withChecksum(be.AppendUint64(nil, index+i))...)
	}
	if err := f.write(disk, entries, int64(first)*leafEntrySize); err != nil || !sync {
		return err
	}
	return disk.Sync(f.os)
}
