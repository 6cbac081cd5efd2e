package ledger

import (
	"encoding/binary"
	"errors"
	"io"
	"os"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/hostlog"
	"github.com/glassbox/glassbox/ledger/internal/store"
	"github.com/glassbox/glassbox/ledger/record"
)

// A leaf is opaque, so the hints say which seal each one stands for. They are
// never synced or believed: a reader checks each against the log, and rebuilds
// them from the streams where they fail.
const (
	hintsMagic = "glassbox hints 1\n"
	hintSize   = 16 + 8
)

type hint struct {
	stream record.StreamID
	seal   uint64
}

type hints struct{ *os.File }

func (l *Ledger) openHints() (hints, error) {
	file, err := os.OpenFile(l.path(hintsFile), os.O_RDWR|os.O_CREATE, 0o600)
	return hints{file}, err
}

func (h hints) write(index uint64, all ...hint) error {
	var entries []byte
	for _, each := range all {
		entries = binary.BigEndian.AppendUint64(append(entries, each.stream[:]...), each.seal)
	}
	_, err := h.WriteAt([]byte(hintsMagic), 0)
	if err == nil {
		_, err = h.WriteAt(entries, int64(len(hintsMagic))+int64(index)*hintSize)
	}
	return err
}

// read returns the zero hint where there is none.
func (h hints) read(index uint64) (hint, error) {
	var entry [hintSize]byte
	if _, err := h.ReadAt(entry[:], int64(len(hintsMagic))+int64(index)*hintSize); err != nil && !errors.Is(err, io.EOF) {
		return hint{}, err
	}
	return hint{record.StreamID(entry[:]), binary.BigEndian.Uint64(entry[16:])}, nil
}

// noteHints comes before the leaves are added, so that no reader sees them without.
func (l *Ledger) noteHints(index uint64, runs []unlogged) {
	var all []hint
	for _, run := range runs {
		for i := range run.leaves {
			all = append(all, hint{run.id, run.first + uint64(i)})
		}
	}
	if file, err := l.openHints(); err == nil {
		_ = file.write(index, all...)
		file.Close()
	}
}

// mendHints finds the seal of every leaf by its hash.
func (l *Ledger) mendHints(view *hostlog.View, file hints) error {
	folders, err := os.ReadDir(l.path(streamsFolder))
	if err != nil {
		return err
	}
	// Eight bytes tell leaves apart well enough for a hint.
	places := map[[8]byte][]uint64{}
	const atOnce = 4096
	for from := int64(0); from < view.Tree().N; from += atOnce {
		var indexes []int64
		for index := from; index < min(from+atOnce, view.Tree().N); index++ {
			indexes = append(indexes, tlog.StoredHashIndex(0, index))
		}
		leaves, err := view.ReadHashes(indexes)
		if err != nil {
			return err
		}
		for i, leaf := range leaves {
			places[[8]byte(leaf[:])] = append(places[[8]byte(leaf[:])], uint64(from)+uint64(i))
		}
	}
	for _, folder := range folders {
		seals, err := store.OpenSeals(l.path(streamsFolder, folder.Name()))
		if errors.Is(err, ErrDamaged) {
			continue // Its leaves stay without hints, and are reported one by one.
		} else if err != nil {
			return err
		}
		for number := uint64(0); number <= seals.Last.Number && err == nil; number++ {
			seal, _ := seals.At(number) // one that is damaged matches no leaf
			leaf := tlog.RecordHash(chain.Leaf(seal.Seal))
			for _, index := range places[[8]byte(leaf[:])] {
				err = errors.Join(err, file.write(index, hint{seal.Stream, number}))
			}
		}
		if seals.Close(); err != nil {
			return err
		}
	}
	l.mendedTo.Store(uint64(view.Tree().N))
	return nil
}
