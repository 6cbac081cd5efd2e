package vault

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Paused is why the secrets of a paused session ended. It is stored for good.
const Paused = "paused"

// Held is what a paused session's vault knew. It stays in memory.
type Held struct {
	live   []secret
	closed *Vault
}

// Pause ends every secret. It returns the placeholders by name, which may be stored, and the rest, which may not.
func (v *Vault) Pause() (map[string]string, *Held) {
	v.mu.Lock()
	defer v.mu.Unlock()
	placeholders, held := map[string]string{}, &Held{closed: &Vault{everBound: v.everBound, masked: v.masked, maskedBytes: v.maskedBytes}}
	held.closed.masks.Store(v.masks.Load())
	for _, name := range slices.Sorted(maps.Keys(v.secrets)) {
		s := v.secrets[name]
		if placeholders[name] = s.placeholder; s.value != "" {
			held.live = append(held.live, secret{given: s.given, since: s.since})
		}
		v.end(name, Paused)
	}
	return placeholders, held
}

// Continue gives a new vault a paused one's placeholders and, unless held is
// nil, its masks. It returns the secrets to set again, with the time that each has left.
func (v *Vault) Continue(placeholders map[string]string, held *Held) (again []*glassboxv1.Secret) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for name, placeholder := range placeholders {
		v.secrets[name] = &secret{placeholder: placeholder}
	}
	if held == nil {
		return nil
	}
	v.everBound, v.masked, v.maskedBytes = maps.Clone(held.closed.everBound), maps.Clone(held.closed.masked), held.closed.maskedBytes
	v.masks.Store(held.closed.masks.Load())
	for _, s := range held.live {
		given := proto.CloneOf(s.given)
		if given.GetLifetime() != nil {
			given.Lifetime = durationpb.New(given.GetLifetime().AsDuration() - time.Since(s.since))
		}
		if given.GetLifetime() == nil || given.GetLifetime().AsDuration() > 0 {
			again = append(again, given)
		}
	}
	return again
}

// CheckMore says why a vault that continues a paused one would refuse these.
func CheckMore(placeholders map[string]string, held *Held, secrets []*glassboxv1.Secret) error {
	_, err := Check(secrets)
	trial := New(nil, func(string, string) {})
	defer trial.Close()
	trial.Continue(placeholders, held)
	for i := 0; err == nil && i < len(secrets); i++ {
		_, err = trial.Set(secrets[i], func() error { return nil })
	}
	return err
}
