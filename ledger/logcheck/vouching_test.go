//go:build linux

package logcheck

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	notes "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/glassbox/glassbox/ledger/verify"
)

func TestTheWitnessedCheckpointMustBeOfTheSameLog(t *testing.T) {
	private, public, err := note.GenerateKey(rand.NewChaCha8([32]byte{1}), "auditor.example")
	check(t, err)
	witness, trust := must(notes.NewSignerForCosignatureV1(private)), operator.trust
	trust.Witnesses = must(verify.ParseWitnesses([]byte("witness auditor " + must(notes.VKeyToCosignatureV1(public)) + "\nquorum auditor\n")))
	cosigned := func(entries [][]byte) []byte {
		text, _, _ := bytes.Cut(operator.log(entries)[checkpointPath], []byte("\n\n"))
		return must(note.Sign(&note.Note{Text: string(text) + "\n"}, operator, witness))
	}
	look := func(witnessed []byte) (now Progress, err error) {
		log := operator.log(entries("a", 0, 9))
		if witnessed != nil {
			log[witnessedPath] = witnessed
		}
		newWatcher(t).at(served(t, log.ServeHTTP), func(m *Monitor) { now, err = m.Look(t.Context(), trust) })
		return now, err
	}
	if got := must(look(cosigned(entries("a", 0, 5)))).Vouching; got.Tree.N != 5 || len(got.Lacking) > 0 {
		t.Errorf("an older one: got %+v", got)
	}
	if got := must(look(nil)).Vouching; len(got.Lacking) == 0 {
		t.Errorf("none: got %+v", got)
	}
	lastLine := func(b []byte) int { return bytes.LastIndex(b, []byte("— ")) }
	own, other := cosigned(entries("a", 0, 5)), cosigned(entries("b", 0, 5))
	for kind, witnessed := range map[string][]byte{fork: other, forgery: slices.Concat(own[:lastLine(own)], other[lastLine(other):])} {
		_, err := look(witnessed)
		if alarm, raised := errors.AsType[*Alarm](err); !raised || alarm.Kind != kind {
			t.Errorf("got %v, want the alarm %q", err, kind)
		}
	}
}
