//go:build linux

package logcheck

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	notes "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/glassbox/glassbox/ledger/verify"
)

func witnessedBy(t *testing.T, trust verify.Options) (note.Signer, verify.Options) {
	private, public, err := note.GenerateKey(rand.NewChaCha8([32]byte{1}), "auditor.example")
	check(t, err)
	trust.Witnesses = must(verify.ParseWitnesses([]byte("witness auditor " + must(notes.VKeyToCosignatureV1(public)) + "\nquorum auditor\n")))
	return must(notes.NewSignerForCosignatureV1(private)), trust
}

func TestAnOldCopyDoesNotPassForAQuietTenant(t *testing.T) {
	h := newHost(t)
	id := h.session().Stream
	h.finds(Audit{Until: time.Now()}, nil, Incomplete, Intact)

	witness, trust := witnessedBy(t, h.trust)
	for _, c := range []struct {
		now  time.Time
		want State
	}{{time.Now(), Intact}, {time.Now().Add(time.Hour), Incomplete}} {
		cosigned := rezip(h.ownBundle(), func(name string, content []byte) []byte {
			if name != "checkpoint" {
				return content
			}
			text, _, _ := bytes.Cut(content, []byte("\n\n"))
			return append(content, must(note.Sign(&note.Note{Text: string(text) + "\n"}, witness))[len(text)+2:]...)
		})
		a := &auditing{Audit: Audit{Trust: trust, Live: true}, search: newSearch(), started: c.now}
		a.stream = must(a.check(bytes.NewReader(cosigned), int64(len(cosigned))))
		if reasons := a.streamShortfalls(a.stream.report.Last); (len(reasons) == 0) != (c.want == Intact) {
			t.Errorf("%s, audited at %v: %q", id, c.now, reasons)
		}
	}
}

func TestTheWitnessedCheckpointMustBeOfTheSameLog(t *testing.T) {
	witness, trust := witnessedBy(t, operator.trust)
	cosigned := func(entries [][]byte) []byte {
		text, _, _ := bytes.Cut(operator.log(entries)[checkpointPath], []byte("\n\n"))
		return must(note.Sign(&note.Note{Text: string(text) + "\n"}, operator, witness))
	}
	look := func(witnessed []byte, times int) (now Progress, err error) {
		log := operator.log(entries("a", 0, 9))
		if witnessed != nil {
			log[witnessedPath] = witnessed
		}
		newWatcher(t).at(served(t, log.ServeHTTP), func(m *Monitor) {
			for range times {
				now, err = m.Look(t.Context(), trust)
			}
		})
		return now, err
	}
	if got := must(look(cosigned(entries("a", 0, 5)), 2)).Vouching; len(got.Lacking) == 0 {
		t.Errorf("one that stays older: got %+v", got)
	}
	if got := must(look(cosigned(entries("a", 0, 5)), 1)).Vouching; got.Tree.N != 5 || len(got.Lacking) > 0 {
		t.Errorf("an older one: got %+v", got)
	}
	if got := must(look(nil, 1)).Vouching; len(got.Lacking) == 0 {
		t.Errorf("none: got %+v", got)
	}
	lastLine := func(b []byte) int { return bytes.LastIndex(b, []byte("— ")) }
	own, other := cosigned(entries("a", 0, 5)), cosigned(entries("b", 0, 5))
	for kind, witnessed := range map[string][]byte{fork: other, forgery: slices.Concat(own[:lastLine(own)], other[lastLine(other):])} {
		_, err := look(witnessed, 1)
		if alarm, raised := errors.AsType[*Alarm](err); !raised || alarm.Kind != kind {
			t.Errorf("got %v, want the alarm %q", err, kind)
		}
	}
}
