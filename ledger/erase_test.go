package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/caller"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/bundle"
	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/parcel"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

var onRequest = Erasure{Tenant: "acme", Reason: "on request"}

// statesOf spells a stream's details as they are stored: p for present, e for erased.
func statesOf(t testing.TB, l *Ledger, id record.StreamID) (states string) {
	t.Helper()
	s := must(l.snapshot(id))
	defer s.Close()
	check(t, s.Events(0, s.end, func(e record.Event) bool {
		states += e.State.String()[:1]
		return true
	}))
	return states
}

func expectStates(t testing.TB, l *Ledger, id record.StreamID, want string) {
	t.Helper()
	if got := statesOf(t, l, id); got != want {
		t.Errorf("the details are %s, want %s", got, want)
	}
}

func refusedWith[T any](_ T, err error) func(testing.TB, error) {
	return func(t testing.TB, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func storedDetails(l *Ledger, id record.StreamID) []byte {
	return must(os.ReadFile(filepath.Join(l.streamDir(id), "details")))
}

func TestErasureDestroysDetailAndSaltAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	receipt := session(t, l, 30, 30)
	id, before := receipt.Stream, must(readAll(l, receipt.Stream, 0))
	// More ranges than one reference holds, out of order.
	var odd []Span
	for seq := uint64(59); seq < 60; seq -= 2 {
		odd = append(odd, Span{seq, seq})
	}
	ctx := caller.With(t.Context(), &glassboxv1.Caller{User: "operator"})
	if done := must(l.Erase(ctx, Erasure{Tenant: "acme", DryRun: true}, id, odd...)); done.Events != 30 {
		t.Errorf("a dry run gave %+v", done)
	}
	expectStates(t, l, id, strings.Repeat("p", 60))
	for _, want := range []uint64{30, 0} {
		if done := must(l.Erase(ctx, onRequest, id, odd...)); done.Events != want {
			t.Errorf("got %+v, want %d events", done, want)
		}
	}
	expectStates(t, l, id, strings.Repeat("pe", 30))
	for _, e := range before {
		if stored, kept := storedDetails(l, id), e.Seq%2 == 0; bytes.Contains(stored, e.Detail) != kept || bytes.Contains(stored, e.Salt) != kept {
			t.Errorf("event %d is not as it should be on disk", e.Seq)
		}
	}
	records := must(readAll(l, chain.AnnexID(id), 0))
	if got := decoded(records[0]); len(records) != 3 || got.GetCaller().GetUser() != "operator" || got.GetPrivacy().GetReason() != "on request" {
		t.Errorf("%d records, the first %v", len(records), got)
	}
	must(l.Erase(ctx, onRequest, id))
	if r := expect(t, export(t, l, id), withReceipt(l, receipt), verify.Intact, ""); r.Erased != 60 {
		t.Errorf("%d erased", r.Erased)
	}
}

func TestFilesPutBackFromABackupBringNoDetailBack(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	id := session(t, l, 2).Stream
	old := storedDetails(l, id)
	must(l.Erase(t.Context(), onRequest, id, Span{1, 1}))
	check(t, os.WriteFile(filepath.Join(l.streamDir(id), "details"), old, 0o600))
	if e := must(readAll(l, id, 1))[0]; e.State != record.Erased || e.Detail != nil {
		t.Errorf("a reader gets %+v", e)
	}
	file := export(t, l, id)
	if r := expect(t, file, trusting(l), verify.Intact, ""); r.Erased != 1 || bytes.Contains(file, []byte("secret 1")) {
		t.Errorf("got %+v", r)
	}
	annex := must(must(bundle.Open(bytes.NewReader(file), int64(len(file)))).Annex())
	for e, err := range annex.Events() {
		if err != nil || annex.Count != 1 || decoded(e).GetPrivacy().GetReason() != onRequest.Reason {
			t.Errorf("the annex has %v, %v", e, err)
		}
	}
}

func TestErasureRefusesWhatIsLiveForeignOrDamaged(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	ended, broken, live := session(t, l, 2).Stream, session(t, l, 2).Stream, must(l.Create(t.Context(), "acme"))
	check(t, l.AppendTenant(t.Context(), "other", numbered(0)))
	refusedWith(l.Erase(t.Context(), onRequest, live.ID()))(t, ErrRunning)
	refusedWith(l.EraseTenant(t.Context(), onRequest))(t, ErrRunning)
	refusedWith(l.Erase(t.Context(), Erasure{Tenant: "other"}, ended))(t, ErrNotFound)
	refusedWith(l.Erase(t.Context(), onRequest, ended, Span{1, 2}))(t, ErrNoEvent)
	expectStates(t, l, ended, "pp")

	must(live.Close(t.Context()))
	altered := bytes.Replace(storedDetails(l, broken), []byte("secret 1"), []byte("forged 1"), 1)
	check(t, os.WriteFile(filepath.Join(l.streamDir(broken), "details"), altered, 0o600))
	refusedWith(l.EraseTenant(t.Context(), onRequest))(t, ErrDamaged)
	if expectStates(t, l, ended, "ee"); !bytes.Equal(storedDetails(l, broken), altered) {
		t.Error("an erasure hid an alteration")
	}
	expectStates(t, l, must(l.TenantStream("other")), "p")
	check(t, os.RemoveAll(l.streamDir(broken)))
	refusedWith(l.EraseTenant(t.Context(), onRequest))(t, ErrDamaged)
}

func TestAKeptFileIsErasedWithItsChange(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	s := must(l.Create(t.Context(), "acme"))
	for _, path := range []string{"/a", "/b"} {
		change := must(proto.Marshal(&glassboxv1.Detail{Body: &glassboxv1.Detail_DiskChange{DiskChange: &glassboxv1.DiskChange{Path: []byte(path)}}}))
		part := Entry{Kind: event.DiskContent, Source: event.SourceDisk}
		part.Detail = must(proto.Marshal(&glassboxv1.Detail{Body: &glassboxv1.Detail_DiskContent{DiskContent: &glassboxv1.DiskContent{Path: []byte(path)}}}))
		check(t, s.Append(Entry{Kind: event.DiskChange, Source: event.SourceDisk, Detail: change}, part, part))
	}
	must(l.Erase(t.Context(), onRequest, must(s.Close(t.Context())).Stream, Span{0, 0}))
	expectStates(t, l, s.ID(), "eeeppp")
}

func TestVerifierTellsErasedFromWithheldFromMissing(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	id := session(t, l, 6).Stream
	must(l.Erase(t.Context(), onRequest, id, Span{0, 1}))
	var file bytes.Buffer
	check(t, l.WriteBundleWithout(t.Context(), &file, id, func(e record.Event) bool { return e.Stream == id && e.Seq <= 4 }))
	r := expect(t, file.Bytes(), trusting(l), verify.Incomplete, "withheld")
	if r.Erased != 2 || r.Withheld != 3 || bytes.Contains(file.Bytes(), numbered(4).Detail) || !bytes.Contains(file.Bytes(), numbered(5).Detail) {
		t.Errorf("%d erased and %d withheld", r.Erased, r.Withheld)
	}
	if last := must(readAll(l, must(l.TenantStream("acme")), 1))[0]; last.Kind != event.Withholding || decoded(last).GetPrivacy().GetEvents() != 3 {
		t.Errorf("recorded as %s %v", last.Kind, decoded(last))
	}
	m := unzip(file.Bytes())
	expect(t, m.blank("details", 2, record.Erased).zip(), trusting(l), verify.Altered, "no sealed erasure record")
	expect(t, m.edit(func(f [][]byte) [][]byte { return f[:5] }, "details").zip(), trusting(l), verify.Altered, "event 5")

	file.Reset()
	if err := must(OpenReadOnly(l.dir)).WriteBundleWithout(t.Context(), &file, id, func(record.Event) bool { return true }); err == nil || file.Len() > 0 {
		t.Errorf("a withholding that could not be recorded gave %d bytes and %v", file.Len(), err)
	}
}

// bulkySession has details that span a reader's buffers.
func bulkySession(t *testing.T, l *Ledger, events int) record.StreamID {
	s := must(l.Create(t.Context(), "acme"))
	for n := range events {
		e := numbered(n)
		e.Detail = bytes.Repeat(e.Detail, 5000)
		check(t, s.Append(e))
	}
	return must(s.Close(t.Context())).Stream
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func TestAnErasureInTheMiddleOfAReadIsNoDamage(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	id := bulkySession(t, l, 40)
	var file []byte
	check(t, l.WriteBundle(t.Context(), writerFunc(func(p []byte) {
		if file == nil {
			must(l.Erase(t.Context(), onRequest, id))
		}
		file = append(file, p...)
	}), id))
	if r := expect(t, file, trusting(l), verify.Intact, ""); r.Erased == 0 || r.Erased == 40 {
		t.Errorf("%d erased: the erasure did not fall within the bundle", r.Erased)
	}

	id = bulkySession(t, l, 10)
	var next uint64
	for e, err := range l.Events(id, 0) {
		if err != nil || e.Seq != next {
			t.Fatalf("event %d in place of %d: %v", e.Seq, next, err)
		}
		if next++; e.Seq == 2 {
			must(l.Erase(t.Context(), onRequest, id))
		}
	}
	if next != 10 {
		t.Errorf("%d events", next)
	}
}

func TestReadersBundlesAndParcelsAreSoundBesideErasures(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	id, reader := bulkySession(t, l, 12), must(OpenReadOnly(l.dir))
	var done atomic.Bool
	var reading sync.WaitGroup
	for _, read := range []func() error{
		func() error {
			_, err := readAll(reader, id, 0)
			return err
		},
		func() error {
			var file bytes.Buffer
			if err := reader.WriteBundle(t.Context(), &file, id); err != nil {
				return err
			}
			if r := must(verify.Bundle(bytes.NewReader(file.Bytes()), int64(file.Len()), trusting(l))); r.Verdict != verify.Intact {
				return fmt.Errorf("%s: %s", r.Where, r.Why)
			}
			return nil
		},
		func() error {
			g, err := reader.ReadLog()
			for index := uint64(0); err == nil && index < g.Size(); index++ {
				_, err = g.Parcel(index, func(*parcel.Parcel) bool { return true })
			}
			return err
		},
	} {
		reading.Go(func() {
			for ; !done.Load(); time.Sleep(time.Millisecond) {
				if err := read(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for seq := range uint64(12) {
		must(l.Erase(t.Context(), onRequest, id, Span{seq, seq}))
	}
	done.Store(true)
	reading.Wait()
}

func TestSweepIsRepeatedUntilItSucceeds(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	id := session(t, l, 2).Stream
	must(l.Erase(t.Context(), onRequest, id, Span{0, 0}))
	var calls [][]record.StreamID
	for _, result := range []error{os.ErrPermission, nil, nil, nil} {
		err := l.Sweep(func(ids []record.StreamID) error {
			if calls = append(calls, ids); len(calls) == 2 {
				must(l.Erase(t.Context(), onRequest, id))
			}
			return result
		})
		if !errors.Is(err, result) {
			t.Error(err)
		}
	}
	if got := slices.Concat(calls...); !slices.Equal(got, []record.StreamID{id, id, id}) {
		t.Errorf("swept %v", got)
	}
}
