// Package verify checks a bundle offline, trusting nothing but the keys it is
// given. It recomputes every hash with its own code, proves every seal to be in
// the signed log, and streams, so its memory does not grow with the bundle. It
// imports no storage and builds on every platform.
package verify

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/glassbox/glassbox/ledger/internal/archive"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
)

// ErrNotBundle means that the file is something else altogether. A damaged
// bundle is not that: it gets the verdict Altered.
var ErrNotBundle = archive.ErrNotBundle

// Verdict is the result of a check. Its number is the exit code of `glassbox verify`.
type Verdict int

// The verdicts.
const (
	// Intact is unchanged since it was sealed, and complete.
	Intact Verdict = 0
	// Altered is changed, damaged, or not signed by a trusted key.
	Altered Verdict = 1
	// Incomplete is intact as far as it goes.
	Incomplete Verdict = 3
)

// String returns "intact", "altered" or "incomplete".
func (v Verdict) String() string {
	switch v {
	case Intact:
		return "intact"
	case Incomplete:
		return "incomplete"
	default:
		return "altered"
	}
}

// Options is what the verifier knows from outside the bundle.
type Options struct {
	// Keys are trusted; one of them must have signed.
	Keys []Key
	// Receipt, if set, names a seal that the bundle must hold.
	Receipt *record.Receipt
	// Witnesses, if set, must have cosigned in a quorum.
	Witnesses *Witnesses
	// Authorities, if set, must have certified whoever made the checkpoint's timestamp.
	Authorities *x509.CertPool
}

// Report is a verdict and its grounds. Its text is safe to print. If the verdict
// is Altered, only Where and Why can be relied on; the rest is what the bundle
// claimed, up to that place.
type Report struct {
	Verdict Verdict
	// Where and Why describe the first fault, such as "event 17".
	Where, Why string
	// Incomplete lists the reasons for that verdict.
	Incomplete []string
	// NotChecked lists what the verdict does not vouch for.
	NotChecked []string

	Session record.StreamID
	Tenant  string
	// Parent is the point in another session from which this one was cloned.
	Parent *record.Anchor
	// Ancestors is how many generations the bundle holds and proves.
	Ancestors int
	// Origin names the host log, and LogSize is its length at the checkpoint.
	Origin  string
	LogSize uint64
	// Signer is the trusted key that signed, as its name and id.
	Signer string
	// Vouching is who else signed, and by when the record existed.
	Vouching Vouching

	Events, Seals uint64
	// Closed means that the last seal is final.
	Closed bool
	// Kinds counts the events of each kind.
	Kinds map[string]uint64
	// Withheld and Erased count the events that lack their detail.
	Withheld, Erased uint64
	// First and Last are the host's times of the first and last event.
	First, Last time.Time
}

// fault is a reason for the verdict Altered.
type fault struct {
	where string
	why   error
}

func (f *fault) Error() string { return f.where + ": " + f.why.Error() }
func (f *fault) Unwrap() error { return f.why }

func faultf(where, format string, args ...any) error {
	return &fault{where, fmt.Errorf(format, args...)}
}

// Bundle verifies the bundle in r. It returns an error only if it can give no
// verdict: for ErrNotBundle, for no keys, or if r cannot be read. The Report
// then says Altered, so that an unchecked error never passes for success.
func Bundle(r io.ReaderAt, size int64, options Options) (Report, error) {
	report := Report{Verdict: Altered}
	if len(options.Keys) == 0 {
		return report, errors.New("no trusted key was given: get one from `glassbox pubkey` on the host")
	}
	err := check(r, size, options, &report)
	if _, unread := errors.AsType[*archive.ReadError](err); unread || errors.Is(err, ErrNotBundle) {
		return report, err
	}
	switch f, placed := errors.AsType[*fault](err); {
	case placed:
		report.Where, report.Why = f.where, f.why.Error()
	case err != nil:
		report.Where, report.Why = "zip file", err.Error()
	case len(report.Incomplete) > 0:
		report.Verdict = Incomplete
	default:
		report.Verdict = Intact
	}
	return report, nil
}

func check(r io.ReaderAt, size int64, options Options, report *Report) error {
	a, err := archive.Open(r, size)
	if err != nil {
		return err
	}
	signed, err := a.ReadSmall(archive.Checkpoint, maxCheckpoint)
	if err != nil {
		return &fault{"checkpoint", err}
	}
	log, err := openCheckpoint(signed, options.Keys)
	if err == nil {
		report.Vouching, err = log.vouch(signed, options)
	}
	if err != nil {
		return &fault{"checkpoint", err}
	}
	report.Origin, report.LogSize, report.Signer = log.origin, uint64(log.tree.N), log.signer

	main, err := openStream(a, "", log)
	if err != nil {
		return err
	}
	defer main.describe(report)
	if main.charter.Role == wire.Annex {
		return faultf("charter", "it is the charter of an annex, which cannot stand alone")
	}
	if options.Receipt != nil {
		if main.pinned, err = checkReceipt(options.Receipt, options.Keys, log, main.charter); err != nil {
			return &fault{"receipt", err}
		}
	}
	reasons, err := checkWithAnnex(a, main)
	if err != nil {
		return err
	}
	if !main.last.Final {
		open := fmt.Sprintf("no final seal: the record is open or cut after %s", count(main.events, "event"))
		reasons = append([]string{open}, reasons...)
	}
	parent := main.charter.Parent
	for ; a.Has(archive.AncestorPrefix(report.Ancestors+1) + archive.Charter); report.Ancestors++ {
		ancestor, more, err := checkAncestor(a, archive.AncestorPrefix(report.Ancestors+1), log, parent)
		if err != nil {
			return err
		}
		parent, reasons = ancestor.Parent, append(reasons, more...)
	}
	reasons = append(reasons, report.Vouching.Lacking...)
	report.Incomplete, report.NotChecked = reasons, notChecked(main, parent, log.unvouched(report.Vouching))
	return nil
}

// checkWithAnnex verifies a stream and its annex, and returns their shortfalls.
func checkWithAnnex(a *archive.Reader, s *stream) (reasons []string, err error) {
	if a.Has(s.prefix + archive.AnnexPrefix + archive.Charter) {
		var annex *stream
		if annex, s.erasures, err = checkAnnex(a, s.log, s); err != nil {
			return nil, err
		}
		reasons = annex.shortfalls()
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	return append(s.shortfalls(), reasons...), nil
}

// checkAncestor verifies a stream that must end at the anchor its child names.
func checkAncestor(a *archive.Reader, prefix string, log *checkpoint, wanted record.Anchor) (wire.Charter, []string, error) {
	s, err := openStream(a, prefix, log)
	if err != nil {
		return wire.Charter{}, nil, err
	}
	if s.charter.Role != wire.Session {
		return wire.Charter{}, nil, faultf(strings.TrimSuffix(prefix, ".")+" charter", "only a session can be an ancestor")
	}
	reasons, err := checkWithAnnex(a, s)
	if err == nil && wanted != (record.Anchor{Stream: s.charter.Stream, Seal: s.last.Number, Hash: s.lastHash}) {
		err = faultf(s.place("seal", s.last.Number), "it is not the point from which the next session was cloned")
	}
	return s.charter, reasons, err
}

func notChecked(main *stream, parent record.Anchor, unvouched []string) (notes []string) {
	switch {
	case main.pinned == nil:
		notes = append(notes, "that the host signed no second history of this session (no receipt was given, and the log was not read)")
	case !main.pinned.Final:
		notes = append(notes, fmt.Sprintf("that the host signed no second history after seal %d, where the receipt ends", main.pinned.Number))
	}
	notes = append(notes, unvouched...)
	if parent != (record.Anchor{}) {
		notes = append(notes, fmt.Sprintf("the history of session %s, from which this one descends", parent.Stream))
	}
	return notes
}

func count(n uint64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
