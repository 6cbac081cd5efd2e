// Package witness takes the host log's checkpoints to C2SP witnesses and to a
// timestamp authority, and keeps what they sign. Signing a checkpoint never
// waits for them, and none of them waits for another. Any number of processes
// may do this for one data folder: they share one file, and the protocol settles
// their races.
package witness

import (
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/glassbox/glassbox/ledger/internal/stamp"
	"github.com/glassbox/glassbox/ledger/verify"
)

// Settings is who vouches for the log. The zero value is nobody.
type Settings struct {
	Policy     string    `json:"policy"`
	Timestamps string    `json:"timestamps"`
	Since      time.Time `json:"since"`

	// Witnesses is Policy parsed, or nil.
	Witnesses *verify.Witnesses `json:"-"`
	// Parties are the witnesses, and then any timestamp authority.
	Parties []Party `json:"-"`
}

// Party is a witness or, without a verifier, the timestamp authority.
type Party struct{ verify.Witness }

// IsWitness is false for the timestamp authority.
func (p Party) IsWitness() bool { return p.Verifier != nil }

// signer names the party's line on a checkpoint.
func (p Party) signer() string {
	if p.IsWitness() {
		return p.Key()
	}
	return stamp.Name
}

// address names what is known of the party, which a new URL makes void.
func (p Party) address() string { return p.signer() + " " + p.URL }

// NewSettings checks a policy and an authority's URL; either may be empty.
func NewSettings(policy, timestamps string, since time.Time) (s Settings, err error) {
	s = Settings{Policy: policy, Timestamps: timestamps, Since: since}
	if policy != "" {
		if s.Witnesses, err = verify.ParseWitnesses([]byte(policy)); err != nil {
			return s, err
		}
		if s.Witnesses.Met(func(verify.Witness) bool { return false }) {
			return s, errors.New("its quorum is none; name a witness or a group, or use `glassbox witness unset`")
		}
		for _, w := range s.Witnesses.All() {
			if err := checkURL(w.URL); err != nil {
				return s, fmt.Errorf("witness %s: %w", w.Name, err)
			}
			s.Parties = append(s.Parties, Party{w})
		}
	}
	if timestamps != "" {
		if err := checkURL(timestamps); err != nil {
			return s, fmt.Errorf("the timestamp authority: %w", err)
		}
		s.Parties = append(s.Parties, Party{verify.Witness{Name: stamp.Name, URL: timestamps}})
	}
	return s, nil
}

func checkURL(text string) error {
	switch u, err := url.Parse(text); {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return errors.New("the host needs its URL, beginning with https:// or http://")
	case u.User != nil:
		return errors.New("its URL goes on record, so it may hold no user name or password")
	}
	return nil
}

// enough reports whether the parties that signed make the quorum. An authority
// counts only where there are no witnesses.
func (s Settings) enough(signed func(Party) bool) bool {
	if s.Witnesses == nil {
		return len(s.Parties) > 0 && signed(s.Parties[0])
	}
	return s.Witnesses.Met(func(w verify.Witness) bool { return signed(Party{w}) })
}
