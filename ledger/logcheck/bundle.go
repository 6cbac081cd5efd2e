package logcheck

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/glassbox/glassbox/ledger/internal/archive"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

const (
	// secondHistoryNote begins what package verify says that only the log can show.
	secondHistoryNote = "that the host signed no second history"
	sameLogNote       = "that this log is the newest, and the one that others are shown ('glassbox monitor' or a witness shows that)"
)

// Report is a bundle's verdict in the light of the log.
type Report struct {
	verify.Report
	// Searched is how many entries of the log were read.
	Searched int64
	// ErasedSince means that the log has an erasure that the bundle lacks.
	ErasedSince bool
}

// Verify is verify.Bundle, and also requires that the bundle's checkpoint is part
// of the log, that the log has no other history of the session or its annex, and
// that the bundle lacks no seal that its own checkpoint covers.
func (l *Log) Verify(ctx context.Context, r io.ReaderAt, size int64, options verify.Options) (Report, error) {
	unknown := Report{Report: verify.Report{Verdict: verify.Altered}}
	s := newSearch()
	b, err := s.verify(r, size, options)
	if err != nil {
		return unknown, err
	}
	if b.claim == nil {
		return Report{Report: b.report}, nil
	}
	head, err := l.newest(ctx, options.Keys)
	if err != nil {
		return unknown, err
	}
	if head.origin != b.report.Origin {
		return unknown, fmt.Errorf("it is from the log %s, but the log given is %s", b.report.Origin, head.origin)
	}
	if options.Receipt != nil {
		if err := b.claim.addReceipt(options.Receipt, options.Keys, head.origin); err != nil {
			return unknown, err
		}
	}
	report := Report{Report: b.report, Searched: head.tree.N}
	found, err := mismatchOf(s.run(ctx, l, head))
	if found == nil && err == nil {
		if found = b.claim.contradiction(); found == nil {
			found = b.claim.shortened()
		}
	}
	if found != nil {
		report.Verdict, report.Where, report.Why = verify.Altered, found.where, found.why
		return report, nil
	}
	if err == nil {
		err = b.claim.beyond(head)
	}
	if err != nil {
		return unknown, err
	}
	report.Incomplete = append(report.Incomplete, b.claim.outdated()...)
	report.ErasedSince = b.claim.annex.later > 0
	report.NotChecked = append(slices.DeleteFunc(report.NotChecked, isSecondHistoryNote), sameLogNote)
	return report, nil
}

func isSecondHistoryNote(note string) bool { return strings.HasPrefix(note, secondHistoryNote) }

// mismatchOf turns an error that accuses the log into a fault.
func mismatchOf(err error) (*fault, error) {
	if found, ok := errors.AsType[*mismatchError](err); ok {
		return &fault{"log", found.what}, nil
	}
	return nil, err
}

// outdated says, if it is so, that the stream went on after its bundle was made.
func (c *claim) outdated() []string {
	if c.main.later == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the bundle was made while the record was open, and the log now goes on to seal %d: get a new bundle", c.main.held+c.main.later-1)}
}

// verified is a bundle that package verify has judged. If it is altered, it has only its report.
type verified struct {
	report      verify.Report
	claim       *claim
	role        wire.Role
	charterHash record.Hash
}

// verify judges a bundle, and seeks its seals unless it is altered.
func (s *search) verify(r io.ReaderAt, size int64, options verify.Options) (b verified, err error) {
	if b.report, err = verify.Bundle(r, size, options); err != nil || b.report.Verdict == verify.Altered {
		return b, err
	}
	a, err := archive.Open(r, size)
	if err != nil {
		return b, err
	}
	signed, err := a.ReadSmall(archive.Checkpoint, maxCheckpoint)
	if err != nil {
		return b, err
	}
	own, err := openCheckpoint(signed, options.Keys)
	if err != nil {
		return b, err
	}
	encoded, err := a.ReadSmall(archive.Charter, wire.MaxCharter)
	if err != nil {
		return b, err
	}
	charter, err := wire.ParseCharter(encoded)
	if err != nil {
		return b, err
	}
	b.role, b.charterHash = charter.Role, hash("charter", encoded)
	b.claim, err = s.add(a, charter.Stream, own.tree)
	return b, err
}
