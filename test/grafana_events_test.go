//go:build linux

package test

import (
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// boardSessions records a session of acme, one of another tenant, and one of acme that is then
// erased. What it returns puts A, B and E in place of their ids.
func (s scribe) boardSessions() *strings.Replacer {
	t := s.t
	entry := func(kind, source, outcome string, detail *glassboxv1.Detail) ledger.Entry {
		return ledger.Entry{Kind: kind, Source: source, Outcome: outcome, Detail: succeeds(proto.Marshal(detail))(t)}
	}
	pkg := func(kind, source, outcome, name, rule string) ledger.Entry {
		return entry(kind, source, outcome, &glassboxv1.Detail{Body: &glassboxv1.Detail_Package{Package: &glassboxv1.PackageAction{
			Manager: "pip", Name: name, Version: "1.0", Rule: rule, Content: &glassboxv1.Content{Sha256: []byte{0xab, 0xcd}},
		}}})
	}
	caller := &glassboxv1.Caller{Tenant: "acme", KeyId: "ZR"}
	story := func(word string) []ledger.Entry {
		return []ledger.Entry{
			entry(event.SessionOpen, event.SourceAPI, event.Success, &glassboxv1.Detail{Caller: caller}),
			entry(event.CommandStart, event.SourceAPI, event.Success, &glassboxv1.Detail{Body: &glassboxv1.Detail_CommandStart{
				CommandStart: &glassboxv1.CommandStart{Argv: [][]byte{[]byte(word), []byte("a\u202eb\x1bc\xffd")}},
			}}),
			entry(event.ProcessExec, event.SourceGuestKernel, event.Success, &glassboxv1.Detail{Body: &glassboxv1.Detail_Exec{
				Exec: &glassboxv1.Exec{Executable: &glassboxv1.File{Path: []byte("/bin/" + word)}},
			}}),
			entry(event.NetConnection, event.SourceGateway, event.Success, &glassboxv1.Detail{Body: &glassboxv1.Detail_Connection{
				Connection: &glassboxv1.Connection{Name: word + ".example", Rule: "network.allow[0]"},
			}}),
			entry(event.NetConnection, event.SourceGateway, event.Denied, &glassboxv1.Detail{Body: &glassboxv1.Detail_Connection{
				Connection: &glassboxv1.Connection{Name: word + ".invalid", Rule: "network.allow"},
			}}),
			pkg(event.PackageDownload, event.SourceGateway, event.Success, word, ""),
			pkg(event.PackageInstall, event.SourceGuestKernel, event.Attempt, word, ""),
			pkg(event.PackageDownload, event.SourceGateway, event.Denied, "bad-"+word, "packages.deny[0]"),
			entry(event.Finding, event.SourceDisk, event.Failure, &glassboxv1.Detail{Body: &glassboxv1.Detail_Finding{
				Finding: &glassboxv1.Finding{Reason: event.FindingUnreportedFile, Message: strings.Repeat("escape ", 40), Subject: []byte("/" + word)},
			}}),
			entry(event.Gap, event.SourceAPI, event.Failure, &glassboxv1.Detail{Caller: caller, Body: &glassboxv1.Detail_Gap{
				Gap: &glassboxv1.Gap{Reason: "records_lost", Lost: 97},
			}}),
		}
	}
	session := func(tenant, word string) *ledger.Stream {
		stream := succeeds(s.records.Create(t.Context(), tenant))(t)
		noError(t, stream.Append(story(word)...))
		noError(t, closeStream(t.Context(), stream))
		return stream
	}
	a, b, e := session("acme", "six").ID(), session(oddTenant, "odd").ID(), session("acme", "private").ID()
	noError(t, s.records.AppendTenant(t.Context(), "acme", entry(event.LoginFailure, event.SourceAPI, event.Denied, &glassboxv1.Detail{Caller: caller})))
	s.must("pipeline", "ship", "--once", "--config", "pipeline.yaml") // The details leave before they are erased.
	succeeds(s.records.Erase(t.Context(), ledger.Erasure{Tenant: "acme", Reason: "asked"}, e))(t)
	return strings.NewReplacer(a.String(), "A", b.String(), "B", e.String(), "E")
}
