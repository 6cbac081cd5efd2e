package review

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/glassbox/glassbox/ledger/record"
	pb "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestAKeptIndexAnswersAlikeWithoutReadingTheRecord(t *testing.T) {
	s, file := story(), filepath.Join(t.TempDir(), "index")
	want := everything(t.Context(), s.kept(file, "1"))
	s.reads = 0
	session := s.kept(file, "1")
	wantEqual(t, must(session.Card(t.Context())), want[0])
	if session.Memory() != 0 {
		t.Error("a card made it load the whole index")
	}
	if must(session.Overview(t.Context())); s.reads != 0 || session.Memory() == 0 {
		t.Errorf("it read %d events, and holds %d bytes", s.reads, session.Memory())
	}
	for i, got := range everything(t.Context(), session) {
		wantEqual(t, got, want[i])
	}
}

func TestAnErasureLeavesNothingInTheIndex(t *testing.T) {
	s, file := story(), filepath.Join(t.TempDir(), "index")
	holdsPath := func(stamp string) bool {
		must(s.kept(file, stamp).Card(t.Context()))
		return bytes.Contains(must(os.ReadFile(file)), []byte("shadow"))
	}
	before := holdsPath("1")
	for i := range s.events {
		s.events[i].Detail, s.events[i].State = nil, record.Erased
	}
	if !before || holdsPath("2") || len(must(os.ReadDir(filepath.Dir(file)))) != 1 {
		t.Error("the old index outlived its stamp")
	}
}

func TestOnlyAWholeClosedRecordIsKept(t *testing.T) {
	dir, whole := t.TempDir(), story()
	file := filepath.Join(dir, "index")
	closed := whole.kept(file, "")
	if err := closed.Close(); err != nil {
		t.Fatal(err)
	}
	for _, session := range []*Session{
		(&script{events: whole.events[:9]}).kept(file, ""),
		(&script{events: whole.events, damage: errors.New("no final seal")}).kept(file, ""),
		whole.kept(filepath.Join(dir, "removed", "index"), ""),
		closed,
	} {
		if must(session.Overview(t.Context())); len(must(os.ReadDir(dir))) > 0 {
			t.Fatal("something was written")
		}
	}
}

func encoded(s *script) []byte {
	var file bytes.Buffer
	if err := must(s.session().current(context.Background())).write(&file, "key"); err != nil {
		panic(err)
	}
	return file.Bytes()
}

func parse(file []byte) *index {
	return (&decoder{r: bytes.NewReader(file), left: int64(len(file))}).index("key")
}

func TestEveryChangedOrMissingByteOfAnIndexIsNoticed(t *testing.T) {
	file := encoded(story())
	if parse(file) == nil || parse(append(slices.Clone(file), 0)) != nil {
		t.Fatal("it must take the file, and nothing more")
	}
	for i := range file {
		changed := slices.Clone(file)
		if changed[i] ^= 1 << (i % 8); parse(changed) != nil || parse(file[:i]) != nil {
			t.Fatalf("damage at byte %d passes", i)
		}
	}
}

func TestADamagedIndexIsRebuilt(t *testing.T) {
	s, file := story(), filepath.Join(t.TempDir(), "index")
	want := must(s.kept(file, "").Overview(t.Context()))
	sound := must(os.ReadFile(file))
	if err := os.Truncate(file, int64(len(sound)-1)); err != nil {
		t.Fatal(err)
	}
	if wantEqual(t, must(s.kept(file, "").Overview(t.Context())), want); !bytes.Equal(must(os.ReadFile(file)), sound) {
		t.Error("the file was not mended")
	}
}

// withChecksums mends them by the package comment, so that fuzzing gets past them.
func withChecksums(file []byte) []byte {
	file = slices.Clone(file)
	at := min(len(indexMagic), len(file))
	sum := crc32.Checksum(file[:at], castagnoli)
	for _, width := range []uint64{1, 1, 1, 1, 1, 1, 1, 8, 2, 4, 4, 8, 4, 4, 4, 4, 4, 4, 4, 4, 4} {
		if len(file)-at < 8 || width*uint64(binary.LittleEndian.Uint32(file[at:])) > uint64(len(file)-at-8) {
			break
		}
		end := at + 4 + int(width)*int(binary.LittleEndian.Uint32(file[at:]))
		sum = crc32.Update(sum, castagnoli, file[at:end])
		binary.LittleEndian.PutUint32(file[end:], sum)
		at = end + 4
	}
	return file
}

func FuzzAnyIndexThatParsesCanBeQueried(f *testing.F) {
	s := story()
	sound := encoded(s)
	if !bytes.Equal(withChecksums(sound), sound) {
		f.Fatal("the format is not as documented")
	}
	f.Add(sound)
	for i := len(sound) - 1; i > len(sound)-300; i -= 4 {
		f.Add(slices.Replace(slices.Clone(sound), i-3, i-2, 1))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		session := s.session()
		if session.index = parse(withChecksums(file)); session.index == nil {
			return
		}
		for _, id := range session.index.processes.id {
			filter := &pb.RowFilter{Process: id}
			var counted uint64
			lanes, err := session.Timeline(t.Context(), &pb.GetTimelineRequest{Filter: filter, Buckets: 1})
			for _, lane := range lanes.GetLanes() {
				counted += uint64(lane.GetEvents()[0])
			}
			if rows, rowsErr := session.Rows(t.Context(), &pb.ListRowsRequest{Filter: filter}); err != nil || rowsErr == nil && rows.GetTotal() != counted {
				t.Fatalf("got %v, and %d rows for %d events", err, rows.GetTotal(), counted)
			}
			_, _ = session.Processes(t.Context(), &pb.ListProcessesRequest{Parent: id}) // It may miss events that the file made up.
		}
	})
}
