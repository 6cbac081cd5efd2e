package verify

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	notes "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/ledger/internal/stamp"
)

// Voucher is a trusted party, other than the host, that signed a checkpoint.
type Voucher struct {
	// Name is the policy's name for a witness, or an authority's subject.
	Name string
	// Key is a witness's key name and id. It is empty for a timestamp authority.
	Key string
	// Time is by the voucher's own clock.
	Time time.Time
}

// Vouching is who stands behind a checkpoint. Its text is safe to print.
type Vouching struct {
	Origin string
	Tree   tlog.Tree
	// Vouchers are the witnesses in the order of their times, then any authority.
	Vouchers []Voucher
	// Lacking is what the options ask for and the checkpoint does not have.
	Lacking []string
	// ExistedBy is when all that the options ask for had signed, so that too few
	// witnesses cannot backdate it. It is zero if they ask nothing, or some is lacking.
	ExistedBy time.Time
}

// Vouched checks a checkpoint against the keys, witnesses and authorities in
// options. An error means that it is not the host's, or that a line was forged.
// Anyone can strip a line, so a quorum that is not met is only Lacking.
func Vouched(signed []byte, options Options) (Vouching, error) {
	c, err := openCheckpoint(signed, options.Keys)
	if err != nil {
		return Vouching{}, err
	}
	return c.vouch(signed, options)
}

// ParseAuthorities reads the certificates of trusted timestamp authorities, or
// of those who certify them: any number in PEM, or one in DER.
func ParseAuthorities(file []byte) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if certificate, err := x509.ParseCertificate(file); err == nil {
		pool.AddCert(certificate)
	} else if !pool.AppendCertsFromPEM([]byte(decodeText(file))) {
		return nil, errors.New("it holds no certificate; give the authority's root certificate, in PEM")
	}
	return pool, nil
}

func (c *checkpoint) vouch(signed []byte, options Options) (Vouching, error) {
	v := Vouching{Origin: c.origin, Tree: c.tree}
	if options.Witnesses != nil {
		if err := c.checkCosignatures(signed, options.Witnesses, &v); err != nil {
			return Vouching{}, err
		}
	}
	if options.Authorities != nil {
		if err := c.checkTimestamp(options.Authorities, &v); err != nil {
			return Vouching{}, err
		}
	}
	if v.Lacking != nil {
		v.ExistedBy = time.Time{}
	}
	return v, nil
}

// year10000 is where RFC 3339 ends.
const year10000 = 253402300800

func (c *checkpoint) checkCosignatures(signed []byte, policy *Witnesses, v *Vouching) error {
	times := map[string]time.Time{}
	for _, w := range policy.all {
		lines := c.linesBy(w.Verifier.Name(), w.Verifier.KeyHash())
		if len(lines) == 0 {
			continue
		}
		if _, err := note.Open(signed, note.VerifierList(w.Verifier)); err != nil || len(lines) > 1 {
			return fmt.Errorf("it bears a cosignature in the name of the witness %s that is forged or changed", w.Name)
		}
		// The protocol forbids a cosignature without a time.
		if at, err := notes.CoSigV1Timestamp(lines[0]); err == nil && at.Unix() > 0 && at.Unix() < year10000 {
			times[w.Name], v.Vouchers = at, append(v.Vouchers, Voucher{Name: w.Name, Key: w.Key(), Time: at})
		}
	}
	slices.SortStableFunc(v.Vouchers, func(a, b Voucher) int { return a.Time.Compare(b.Time) })
	if !policy.Allows(c.origin) {
		v.Lacking = append(v.Lacking, "the witness policy's log lines do not name this log")
	}
	if policy.quorum == nil {
		return nil
	}
	for _, last := range v.Vouchers {
		if policy.Met(func(w Witness) bool { return !times[w.Name].IsZero() && !times[w.Name].After(last.Time) }) {
			v.ExistedBy = last.Time
			return nil
		}
	}
	absent := policy.quorum.lacks(func(w Witness) bool { return !times[w.Name].IsZero() })
	v.Lacking = append(v.Lacking, "the witnesses' quorum is not met: it lacks "+absent)
	return nil
}

func (c *checkpoint) checkTimestamp(roots *x509.CertPool, v *Vouching) error {
	lines := c.linesBy(stamp.Name, stamp.ID())
	if len(lines) == 0 {
		v.Lacking = append(v.Lacking, "the checkpoint has no timestamp")
		return nil
	}
	if len(lines) > 1 {
		return errors.New("it has more than one timestamp")
	}
	line, _ := base64.StdEncoding.DecodeString(lines[0].Base64) // note.Open has read it, and its key id.
	token, err := stamp.Parse(line[4:], c.text)
	if err != nil {
		return errors.New("its timestamp: " + escape.Line(err.Error()))
	}
	if err := token.Trust(roots); err != nil {
		v.Lacking = append(v.Lacking, "the timestamp is not by a trusted authority: "+escape.Line(strings.TrimPrefix(err.Error(), "x509: ")))
		return nil
	}
	v.Vouchers = append(v.Vouchers, Voucher{Name: escape.Line(token.Signer.Subject.String()), Time: token.Time})
	if token.Time.After(v.ExistedBy) {
		v.ExistedBy = token.Time
	}
	return nil
}

func (c *checkpoint) linesBy(name string, id uint32) []note.Signature {
	return slices.DeleteFunc(slices.Clone(c.others), func(s note.Signature) bool { return s.Name != name || s.Hash != id })
}

// unvouched lists what the vouchers leave open.
func (c *checkpoint) unvouched(v Vouching) (open []string) {
	witnessed := slices.ContainsFunc(v.Vouchers, func(v Voucher) bool { return v.Key != "" })
	stamped := slices.ContainsFunc(v.Vouchers, func(v Voucher) bool { return v.Key == "" })
	switch {
	case stamped && !witnessed:
		open = append(open, "that anyone but the host vouches for the log having one history (no witness was checked)")
	case !witnessed:
		open = append(open, "that anyone but the host vouches for the log or for its clock (no witness was checked)")
	}
	if stamped {
		open = append(open, "that the timestamp authority's certificate has not been revoked")
	}
	if rest := len(c.others) - len(v.Vouchers); rest > 0 {
		open = append(open, count(uint64(rest), "signature")+" on the checkpoint by keys that were not given")
	}
	return open
}
