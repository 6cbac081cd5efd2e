//go:build linux

package hostagent

import (
	"errors"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/hostagent/internal/machine"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

type fingerprinted struct {
	machine.Driver
	fingerprint string
}

func (f fingerprinted) Fingerprint() string { return f.fingerprint }

func TestWhatCannotBeResumedSaysWhy(t *testing.T) {
	h := &Host{driver: fingerprinted{fingerprint: "this"}, config: Config{Version: "v2"}}
	if err := (&notes{Release: "v1", Machine: "this", Protocols: protocols}).fit(h); err != nil {
		t.Errorf("another release alone is no obstacle: %v", err)
	}
	for phrase, kept := range map[string]*notes{
		"the VMM":          {Release: "v1", Machine: "other", Protocols: protocols},
		"no longer speaks": {Release: "v1", Machine: "this"},
	} {
		if err := kept.fit(h); err == nil || !strings.Contains(err.Error(), phrase) || !strings.Contains(err.Error(), "v1") {
			t.Errorf("want %q: %v", phrase, err)
		}
	}
}

func TestASavedStateIsVoidOnceTheSessionHasResumed(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	records, err := ledger.Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer records.Close()
	stream, err := records.Create(t.Context(), "acme")
	if err != nil {
		t.Fatal(err)
	}
	for _, state := range []string{"paused", "resuming"} {
		seen := transition(state, "requested")
		seen.Detail.GetSessionState().Saved = &glassboxv1.SavedState{Bytes: 1}
		if err := errors.Join(recorder{Stream: stream}.append(event.SourceAPI, seen), stream.Sync()); err != nil {
			t.Fatal(err)
		}
		if saved := lastSaved(records, stream.ID()); (saved != nil) != (state == "paused") {
			t.Errorf("after %s: %v", state, saved)
		}
	}
	if _, err := stream.Close(t.Context()); err != nil {
		t.Error(err)
	}
}
