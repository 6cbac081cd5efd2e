package ledger

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/hostlog"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/parcel"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

// parcelsDir holds one host's messages, and must never change. The pipeline's tests send them too.
const parcelsDir = "testdata/parcels-v1"

var writeParcels = flag.String("write-parcels", "", "write the sample messages for a new format version to this new `folder`")

func anyParcel(*parcel.Parcel) bool { return true }

func allParcels(l *Ledger) (all []*parcel.Parcel) {
	g := must(l.ReadLog())
	for index := range g.Size() {
		all = append(all, must(g.Parcel(index, anyParcel)))
	}
	return all
}

// writeSampleMessages records a session, and then erases its events 1 and 2.
func writeSampleMessages(t *testing.T, dir string) {
	check(t, os.Mkdir(dir, 0o755))
	l := newLedger(t)
	write := func(stage string, from int) int {
		g, parcels := must(l.ReadLog()), allParcels(l)
		check(t, os.WriteFile(filepath.Join(dir, stage+"-00.piece"), must(g.Piece(uint64(from), g.Size())).Encode(), 0o644))
		for i, p := range parcels[from:] {
			check(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%02d.parcel", stage, i+1)), p.Encode(), 0o644))
		}
		return len(parcels)
	}
	id := session(t, l, 4).Stream
	shipped := write("1-recorded", 0)
	erase(t, l, id, id, 1, 2)
	write("2-erased", shipped)
	check(t, os.WriteFile(filepath.Join(dir, "host.pub"), []byte(l.keys[0]+"\n"), 0o644))
	writeOldSession(t, dir)
}

// writeOldSession signs, for a second host, a session with an event on each of 200 days.
func writeOldSession(t *testing.T, dir string) {
	l, first := newLedger(t), time.Date(2026, 1, 1, 0, 0, 0, 123456789, time.UTC)
	charter := wire.Charter{Role: wire.Session, Stream: record.NewStreamID(), Origin: l.origin, Tenant: "acme"}
	builder := chain.Builder{Stream: charter.Stream, At: chain.Start(charter)}
	opening := wire.Seal{Stream: charter.Stream, Time: first.UnixNano(), Head: builder.At.Head}
	var batch chain.Batch
	for day := range 200 {
		builder.Add(&batch, record.Header{Kind: "limit", Source: "api"}, nil, first.AddDate(0, 0, day))
	}
	final := wire.Seal{
		Stream: charter.Stream, Number: 1, Final: true, Time: first.AddDate(0, 0, 200).UnixNano(), Count: 200, Head: builder.At.Head, Prev: chain.SealHash(opening),
	}
	w := must(l.logger.log.Lock(t.Context()))
	must(w.Append(t.Context(), [][]byte{chain.Leaf(opening), chain.Leaf(final)}))
	w.Unlock()
	view := must(hostlog.Read(l.path(logFolder)))
	prove := func(s wire.Seal) parcel.ProvenSeal {
		return parcel.ProvenSeal{Seal: must(parcel.ParseSeal(s.Encode())), Index: s.Number, Proof: must(view.Prove(s.Number, chain.Leaf(s)))}
	}
	p := parcel.Parcel{Checkpoint: view.Checkpoint, Charter: must(parcel.ParseCharter(charter.Encode())), Opening: prove(opening), Seal: prove(opening), Previous: prove(opening).Seal}
	files := map[string][]byte{"3-old-00.piece": must(must(l.ReadLog()).Piece(0, 2)).Encode(), "3-old-01.parcel": p.Encode(), "old.pub": []byte(l.keys[0] + "\n")}
	p.Seal = prove(final)
	reader := chain.NewReader(charter.Stream, chain.Start(charter), bytes.NewReader(batch.Headers), bytes.NewReader(batch.Details))
	check(t, reader.Until(200, final.Head, func(e record.Event) bool { p.Events = append(p.Events, e); return true }))
	files["3-old-02.parcel"] = p.Encode()
	for name, content := range files {
		check(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
}

func sampleMessages() (all [][]byte, keys []verify.Key) {
	for _, name := range must(filepath.Glob(parcelsDir + "/*-*")) {
		all = append(all, must(os.ReadFile(name)))
	}
	return all, must(verify.ParseKeys(append(must(os.ReadFile(parcelsDir+"/host.pub")), must(os.ReadFile(parcelsDir+"/old.pub"))...)))
}

// reencode returns what a message comes to once it is accepted.
func reencode(message []byte, keys []verify.Key) ([]byte, error) {
	if parcel.IsParcel(message) {
		p, err := parcel.Open(message, keys)
		if err != nil {
			return nil, err
		}
		return p.Encode(), nil
	}
	p, err := parcel.ParsePiece(message)
	if err == nil {
		_, err = p.Check(keys)
	}
	if err != nil {
		return nil, err
	}
	return p.Encode(), nil
}

func TestVersion1MessagesOpenAndNoByteOfThemCanChange(t *testing.T) {
	if *writeParcels != "" {
		writeSampleMessages(t, *writeParcels)
	}
	messages, keys := sampleMessages()
	for n, message := range messages {
		if again, err := reencode(message, keys); err != nil || !bytes.Equal(again, message) {
			t.Fatalf("message %d: %v", n, err)
		}
		if _, err := reencode(message, trusting(newLedger(t)).Keys); !errors.As(err, new(*verify.UnknownSignerError)) {
			t.Errorf("under another key, message %d gave %v", n, err)
		}
		// A few hundred places in each, which with this step fall in every field.
		for at := 0; at < min(len(message), 2000); at += 5 {
			changed := slices.Clone(message)
			changed[at] ^= 1
			for _, bad := range [][]byte{changed, message[:at]} {
				if _, err := reencode(bad, keys); err == nil {
					t.Fatalf("message %d was accepted, changed or cut at byte %d", n, at)
				}
			}
		}
	}
}

func FuzzOnlyWhatWasSignedIsAccepted(f *testing.F) {
	messages, keys := sampleMessages()
	for _, message := range messages {
		f.Add(message)
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		if again, err := reencode(message, keys); err == nil && !bytes.Equal(again, message) {
			t.Errorf("a message has two encodings")
		}
	})
}

func TestEveryPieceOfASmallLogProvesItsLeaves(t *testing.T) {
	l := newLedger(t)
	session(t, l, 1, 1, 1, 1, 1, 1, 1, 1, 1)
	g, parcels := must(l.ReadLog()), allParcels(l)
	for from := range g.Size() {
		for to := from + 1; to <= g.Size(); to++ {
			p := must(parcel.ParsePiece(must(g.Piece(from, to)).Encode()))
			checked, err := p.Check(trusting(l).Keys)
			if err != nil || p.Leaves[0] != tlog.RecordHash(parcels[from].Seal.Leaf()) ||
				checked.First+int64(len(checked.Hashes)) != tlog.StoredHashCount(int64(to)) {
				t.Fatalf("from %d to %d: %v", from, to, err)
			}
		}
	}
}

func TestALedgerFromBeforeTheHintsGivesEveryParcel(t *testing.T) {
	dir := t.TempDir()
	copyDir(t, filepath.Join(goldenDir, "data"), dir)
	l := must(OpenReadOnly(dir))
	var erased int
	for _, p := range allParcels(l) {
		for _, e := range must(parcel.Open(p.Encode(), goldenOptions().Keys)).Events {
			if e.State == record.Erased {
				erased++
			}
		}
	}
	if erased != 2 {
		t.Errorf("%d events came erased", erased)
	}
}

func TestWrongHintsAreMendedAndALostStreamHoldsUpNoOther(t *testing.T) {
	l := newLedger(t)
	lost, kept := session(t, l, 2).Stream, session(t, l, 3).Stream
	hints := must(os.ReadFile(l.path(hintsFile)))
	copy(hints[len(hintsMagic):], hints[len(hintsMagic)+hintSize:])
	check(t, errors.Join(os.WriteFile(l.path(hintsFile), hints, 0o600), os.RemoveAll(l.streamDir(lost))))
	g, damaged, events := must(l.ReadLog()), 0, 0
	for index := range g.Size() {
		if p, err := g.Parcel(index, anyParcel); errors.Is(err, ErrDamaged) {
			damaged++
		} else if check(t, err); p.Charter.Stream == kept {
			events += len(p.Events)
		}
	}
	if damaged != 3 || events != 3 {
		t.Errorf("%d seals were damaged, and %d events came", damaged, events)
	}
}
