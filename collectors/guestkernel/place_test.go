package guestkernel

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/glassbox/glassbox/collectors/guestkernel/internal/bpf"
	"github.com/glassbox/glassbox/collectors/guestkernel/internal/ringtest"
)

func TestRecordsThatAreSentAgainAreRecordedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := &memorySink{}
		a, b, c := ringtest.File(bpf.RecordWrite, "/a"), ringtest.File(bpf.RecordWrite, "/b"), ringtest.File(bpf.RecordWrite, "/c")
		first := start(t, nil, sink)
		first.emit(a, b)
		first.guest.Close()
		<-first.result //nolint:errcheck // only its end matters

		second := start(t, nil, sink)
		synctest.Wait()
		if err := second.Continue(first.Place()); err != nil {
			t.Fatal(err)
		}
		second.emit(a)
		second.emit(b, c)
		var paths string
		for _, seen := range sink.all() {
			paths += string(seen.Detail.GetFile().GetFile().GetPath())
		}
		if count := second.Coverage().GetGuestRecords(); paths != "/a/b/c" || count != 3 {
			t.Errorf("recorded %s, counted %d", paths, count)
		}
	})
}

func TestAGuestThatGoesOnFromFurtherHasLostRecords(t *testing.T) {
	if err := (&Collector{received: 64}).Continue(Place{Position: 32}); !errors.Is(err, ErrLost) {
		t.Error(err)
	}
}
