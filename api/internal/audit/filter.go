package audit

import (
	"bytes"
	"encoding/hex"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/export"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// filter is a checked EventFilter.
type filter struct {
	kinds           export.Kinds
	source, outcome string
	// since is inclusive and until is not, so that adjacent spans share no event.
	since, until  *timestamppb.Timestamp
	program, path string
	sha256        []byte
}

// parseFilter refuses what could match nothing, since a mistake must not look
// like a record in which nothing happened.
func parseFilter(given *glassboxv1.EventFilter) (f filter, err error) {
	f = filter{since: given.GetSince(), until: given.GetUntil(), program: given.GetProgram()}
	if f.kinds, err = export.ParseKinds(given.GetKinds()); err != nil {
		return f, problem.Invalid.Errorf("filter.kinds: %v", err)
	}
	if f.source, err = oneOf("source", given.GetSource(), event.SourceAPI, event.SourceHypervisor, event.SourceGuestKernel); err != nil {
		return f, err
	}
	if f.outcome, err = oneOf("outcome", given.GetOutcome(), event.Attempt, event.Success, event.Failure, event.Denied); err != nil {
		return f, err
	}
	if f.sha256, err = hex.DecodeString(given.GetSha256()); err != nil {
		return f, problem.Invalid.Errorf("filter.sha256: give 64 hexadecimal digits")
	}
	if given.GetPath() != "" {
		f.path = path.Clean(given.GetPath())
	}
	switch {
	case f.path != "" && !path.IsAbs(f.path):
		return f, problem.Invalid.Errorf("filter.path: give an absolute path in the sandbox, such as /job/out")
	case f.since != nil && !f.since.IsValid(), f.until != nil && !f.until.IsValid():
		return f, problem.Invalid.Errorf("filter.since, filter.until: give times in the years 1 to 9999")
	case f.since != nil && f.until != nil && !f.since.AsTime().Before(f.until.AsTime()):
		return f, problem.Invalid.Errorf("filter.until: it must be later than filter.since")
	}
	return f, nil
}

func oneOf(field, given string, known ...string) (string, error) {
	given = strings.ToLower(strings.TrimSpace(given))
	if given != "" && !slices.Contains(known, given) {
		return "", problem.Invalid.Errorf("filter.%s: unknown %[1]s %q; give one of %s", field, given, strings.Join(known, ", "))
	}
	return given, nil
}

// clockSlack allows for the host's clock being set during a session, which puts
// events outside the times of its first and last seals.
const clockSlack = 24 * time.Hour

// rulesOut says whether a session lies so far from the filter's span that it need not be read.
func (f *filter) rulesOut(session ledger.Info) bool {
	return session.Closed && (f.since != nil && f.since.AsTime().Sub(session.LastSealed) > clockSlack ||
		f.until != nil && session.Opened.Sub(f.until.AsTime()) > clockSlack)
}

// pick returns the event as the API gives it, or nil if it does not match.
func (f *filter) pick(e record.Event) *glassboxv1.Event {
	if !f.matchHeader(e.Header) {
		return nil
	}
	detail := &glassboxv1.Detail{}
	if e.State != record.Present || proto.Unmarshal(e.Detail, detail) != nil {
		detail = nil
	}
	if !f.matchProgram(detail.GetExec()) || !f.matchPath(detail) || !f.matchDigest(detail) {
		return nil
	}
	return &glassboxv1.Event{
		StreamId: e.Stream.String(), Seq: e.Seq, Time: timestamppb.New(e.Time),
		Kind: e.Kind, Source: e.Source, Outcome: e.Outcome,
		Hash: bytes.Clone(e.Hash[:]), Detail: detail, EncodedHeader: e.Encoded, Ref: []byte(e.Ref),
	}
}

func (f *filter) matchHeader(h record.Header) bool {
	return f.kinds.Match(h.Kind) &&
		(f.source == "" || f.source == h.Source) &&
		(f.outcome == "" || f.outcome == h.Outcome) &&
		(f.since == nil || !h.Time.Before(f.since.AsTime())) &&
		(f.until == nil || h.Time.Before(f.until.AsTime()))
}

// matchProgram also goes by argv[0], since the kernel resolves the name that a
// person knows (python3, sh) to one that they may not (python3.13, dash).
func (f *filter) matchProgram(exec *glassboxv1.Exec) bool {
	if f.program == "" {
		return true
	}
	names := [][]byte{exec.GetExecutable().GetPath(), exec.GetScript().GetPath(), nil}
	if argv := exec.GetArgv(); len(argv) > 0 {
		names[2] = argv[0]
	}
	return slices.ContainsFunc(names, func(name []byte) bool {
		return string(name) == f.program || string(name[bytes.LastIndexByte(name, '/')+1:]) == f.program
	})
}

func (f *filter) matchPath(d *glassboxv1.Detail) bool {
	return f.path == "" || slices.ContainsFunc([][]byte{
		d.GetFile().GetFile().GetPath(), d.GetFile().GetDestination().GetPath(),
		d.GetTransfer().GetPath(), d.GetTransfer().GetDestination(),
		d.GetExec().GetExecutable().GetPath(), d.GetExec().GetScript().GetPath(),
		d.GetGuarded().GetTarget(),
	}, func(name []byte) bool {
		// A transfer's path is as the caller spelt it.
		rest, below := strings.CutPrefix(path.Clean(string(name)), f.path)
		return below && (rest == "" || rest[0] == '/' || f.path == "/")
	})
}

func (f *filter) matchDigest(d *glassboxv1.Detail) bool {
	return len(f.sha256) == 0 || bytes.Equal(f.sha256, d.GetExec().GetSha256()) ||
		bytes.Equal(f.sha256, d.GetExec().GetScriptSha256()) ||
		bytes.Equal(f.sha256, d.GetTransfer().GetContent().GetSha256())
}
