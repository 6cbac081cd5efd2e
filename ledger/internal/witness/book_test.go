package witness

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	notes "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// pair returns settings with the witnesses a and b, and a's signer.
func pair(needed string) (s Settings, a note.Signer) {
	var policy string
	for _, name := range []string{"b", "a"} {
		private, public, _ := note.GenerateKey(rand.Reader, name+".example")
		policy = fmt.Sprintf("witness %s %s http://%[1]s.example\n", name, public) + policy
		a = must(notes.NewSignerForCosignatureV1(private))
	}
	return must(NewSettings(policy+"group g "+needed+" a b\nquorum g\n", "", time.Time{})), a
}

func TestARecordIsDatedByTheFirstWellSignedMinuteAfterIt(t *testing.T) {
	s, _ := pair("any")
	f := Folder{Dir: t.TempDir()}
	// Four checkpoints a minute, of 1,000 entries each. b misses the third minute.
	for n := range int64(32) {
		if err := f.update(t.Context(), s, func(b *Book) error {
			c := b.enter(Cosigned{Size: (n + 1) * 1000, Minute: n / 4})
			if c.Lines[s.Parties[0].signer()] = "a"; c.Minute != 2 {
				c.Lines[s.Parties[1].signer()] = "b"
			}
			return nil
		}); err != nil {
			t.Fatal(err)
		}
	}
	var kept []int64
	for c := range f.Kept(0, 32000) {
		kept = append(kept, c.Size/1000)
	}
	if !slices.Equal(kept, []int64{4, 8, 12, 16, 20, 24}) || len(f.Book().Checkpoints) != recent {
		t.Errorf("kept %v, and %d in the book", kept, len(f.Book().Checkpoints))
	}
	if err := os.WriteFile(filepath.Join(f.shard(20000), "20000"), []byte(keptMagic+"{"), 0o600); err != nil {
		t.Fatal(err)
	}
	for size, want := range map[int64]int64{1: 4000, 4000: 4000, 4001: 8000, 8001: 16000, 16001: 24000, 25500: 26000, 32001: 0} {
		if got := f.Earliest(s, size).Size; got != want {
			t.Errorf("entry %d is dated by the checkpoint of %d, not %d", size, got, want)
		}
	}
}

func TestWitnessesOfDifferentSpeedsSignTheSameCheckpoints(t *testing.T) {
	s, _ := pair("all")
	b := &Book{Standings: map[string]Standing{}}
	var asked [2]Cosigned
	// The log grows at each tick. Left to take the newest, the two would never meet.
	for tick := int64(1); tick <= 200; tick++ {
		i := int(tick % 2)
		if p := s.Parties[i]; i == 0 || tick%22 == 1 {
			if asked[i].Size > 0 {
				b.enter(asked[i]).Lines[p.signer()], b.Standings[p.address()] = "signed", Standing{Size: asked[i].Size}
			}
			asked[i] = b.next(s, p, Cosigned{Size: tick, Bare: "bare"})
			b.prune(s)
		}
		if behind := tick - b.Quorate(s).Size; behind > 3*22 {
			t.Fatalf("at tick %d the quorum is %d behind", tick, behind)
		}
	}
}

func TestACheckpointStaysInTheBookUntilASlowPartyHasAnswered(t *testing.T) {
	s, _ := pair("any")
	quick, slow := s.Parties[0], s.Parties[1]
	b := &Book{Standings: map[string]Standing{slow.address(): {Asked: 1}}}
	for size := range int64(3 * recent) {
		b.enter(Cosigned{Size: size + 1}).Lines[quick.signer()] = "line"
		b.prune(s)
	}
	if !b.enter(Cosigned{Size: 1}).signedBy(quick) {
		t.Error("the slow party's line would stand alone")
	}
}

func FuzzCosignature(f *testing.F) {
	s, signer := pair("all")
	const text = "log.example\n1\nAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=\n"
	signed := must(note.Sign(&note.Note{Text: text}, signer))
	f.Add(uint8(0), uint8(0), []byte{})
	f.Add(uint8(0), uint8(255), must(note.Sign(&note.Note{Text: text + "\nmore\n"}, signer))[len(text)+1:])
	// Each fuzzing process has its own key, so the input is an edit to its answer.
	f.Fuzz(func(t *testing.T, at, cut uint8, patch []byte) {
		answer := signed[len(text)+1:]
		answer = slices.Concat(answer[:min(int(at), len(answer))], patch, answer[min(int(at)+int(cut), len(answer)):])
		line, err := cosignature(s.Parties[0], signed, answer)
		if err == nil && text+"\n"+line != string(signed) {
			t.Errorf("took %q, which the witness never signed", line)
		}
	})
}
