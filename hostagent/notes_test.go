//go:build linux

package hostagent

import (
	"strings"
	"testing"

	"github.com/glassbox/glassbox/hostagent/internal/machine"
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
