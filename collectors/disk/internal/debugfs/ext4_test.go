//go:build linux

package debugfs

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/sys/unix"
)

// answering is a reader whose process gives this answer to this command, a byte at a time.
func answering(t *testing.T, command, answer string) *Reader {
	const marker = "# no disk holds this\n"
	if strings.Contains(answer+marker[:len(marker)-1], marker) {
		t.Skip()
	}
	commands, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { commands.Close() })
	said := strings.NewReader("debugfs 1.47.0\ndebugfs: " + command + "\n" + answer + marker)
	return &Reader{commands: commands, buffered: bufio.NewReader(iotest.OneByteReader(said)), marker: []byte(marker), ctx: t.Context()}
}

func FuzzAListingGivesOnlySoundEntries(f *testing.F) {
	for _, seed := range []string{
		"\n", "/2/040755/0/0/.//\n/2/040755/0/0/..//\n/12/100644/-5/0/a\nb/7/\n/0/000000/0/0//0/\n\n",
		"/12/100644/0/0/a/1/\n/13/040755/0/0/a//\n\n", "/12/100644/0/0/a/-1/\n\n", "/12/100644/0/0/a/b/1/\n\n", "ls: Directory block checksum does not match\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, answer string) {
		entries, err := answering(t, "ls -p <2>", answer).List(2, &Allowance{Entries: 4, Bytes: 1000})
		if err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrSpent) || len(entries) > 4 {
			t.Fatalf("%v, %v", entries, err)
		}
		for i, e := range entries {
			if !ValidName(e.Name) || e.Inode == 0 || e.Size < 0 || i > 0 && entries[i-1].Name >= e.Name {
				t.Fatalf("%+v", entries)
			}
		}
	})
}

func FuzzANameComesBackAsItWasListed(f *testing.F) {
	f.Add("a\n\n\xff", uint32(1<<31), int64(1<<40))
	f.Fuzz(func(t *testing.T, name string, uid uint32, size int64) {
		if !ValidName(name) || size < 0 {
			t.Skip()
		}
		answer := fmt.Sprintf("/2/040755/0/0/.//\n/12/100644/%d/0/%s/%d/\n\n", int32(uid), name, size)
		entries, err := answering(t, "ls -p <2>", answer).List(2, &Allowance{Entries: 1, Bytes: 1000})
		if want := (Entry{Name: name, Inode: 12, Mode: unix.S_IFREG | 0o644, UID: uid, Size: size}); err != nil || len(entries) != 1 || entries[0] != want {
			t.Fatalf("%+v, %v", entries, err)
		}
	})
}

func FuzzAnAnswerHasTheSizeThatWasListedOrIsRefused(f *testing.F) {
	f.Add("Inode: 12\nLinks: 1   Blockcount: 8\nFast link dest: \"a\"\nb\"\n", uint16(4))
	f.Add(strings.Repeat("x", 60), uint16(60))
	f.Add("Blockcount: -8\n", uint16(0))
	f.Fuzz(func(t *testing.T, answer string, size uint16) {
		file, command := Entry{Inode: 12, Size: int64(size)}, "stat <12>"
		if size >= 60 {
			command = "cat <12>"
		}
		if target, err := answering(t, command, answer).Target(file); err == nil && len(target) != int(size) {
			t.Errorf("a link of %d bytes leads to %q", size, target)
		}
		var content strings.Builder
		if err := answering(t, "cat <12>", answer).Copy(&content, file); (err == nil) != (len(answer) == int(size)) || err == nil && content.String() != answer {
			t.Errorf("a file of %d bytes gave %q, %v", size, content.String(), err)
		}
		if taken, _ := answering(t, "stat <12>", answer).Allocated(12); taken < 0 {
			t.Errorf("a file takes %d bytes", taken)
		}
	})
}
