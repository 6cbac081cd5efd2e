package health

import (
	"testing"
	"time"
)

func TestAPartIsBehindOnlyOnceASealHasWaited(t *testing.T) {
	times := []time.Time{{}, time.Now().Add(-time.Hour), time.Now().Add(time.Hour)}
	for done, want := range []string{"behind", "behind", "ok", "ok", "ok"} {
		if got := (Part{}).Progress("sent", uint64(done), 3, func(index uint64) time.Time { return times[index] }); got.GetState() != want {
			t.Errorf("after %d of 3 seals: %v, want %s", done, got, want)
		}
	}
}
