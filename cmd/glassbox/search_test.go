package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/eventfilter"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

func TestAMistakenSearchIsAWrongCall(t *testing.T) {
	t.Setenv("GLASSBOX_URL", "")
	for args, want := range map[string]string{
		"six":                    "as with --package",
		"--package=":             "--package is empty",
		"--package six>=1":       "--package: \"six>=1\" is not NAME or NAME@VERSION",
		"--domain https://a.b/c": "no scheme",
		"--sha256 abcd":          "--sha256: give 64",
		"--path job":             "--path: give an absolute path",
		"--kind instal":          "package.install",
		"--outcome ok":           "--outcome: unknown outcome",
		"--since yesterday":      "an age such as",
		"--since 1h --until 2h":  "--until: it must be later",
		"--limit -1":             "--limit",
		"--format xml":           "the formats are",
	} {
		cli(t, append([]string{"search"}, strings.Fields(args)...)...).wantError(t, exitWrongCall, want)
	}
}

func TestATimeIsAMomentOrAnAge(t *testing.T) {
	noon := time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]time.Time{
		"2030-01-31": noon.Add(-12 * time.Hour), "2030-01-31 12:00": noon, "2030-01-31T12:00:00.000Z": noon, " 2030-01-31t14:00:00+02:00": noon,
		"90m": time.Now().Add(-90 * time.Minute), "7D": time.Now().Add(-7 * 24 * time.Hour),
	} {
		var flag timeFlag
		if err := flag.Set(text); err != nil || flag.at.AsTime().Sub(want).Abs() > 10*time.Minute {
			t.Errorf("%q is %s, %v; want %v", text, &flag, err, want)
		}
	}
}

// pagedAudit answers for the package six with a match, an empty page, a damaged
// record and another match.
type pagedAudit struct {
	glassboxv1connect.UnimplementedAuditServiceHandler
}

func (pagedAudit) SearchEvents(_ context.Context, request *glassboxv1.SearchEventsRequest) (*glassboxv1.SearchEventsResponse, error) {
	match := func(digit string) []*glassboxv1.Event {
		return []*glassboxv1.Event{{
			StreamId: strings.Repeat(digit, 32), Seq: 7, Time: timestamppb.New(time.Unix(1, 0)), Kind: event.PackageDownload, Outcome: event.Success,
			Detail: &glassboxv1.Detail{Body: &glassboxv1.Detail_Package{Package: &glassboxv1.PackageAction{
				Manager: "pip", Name: "six", Version: "1.0", Result: event.PackageDownloaded,
			}}},
		}}
	}
	switch request.GetFilter().GetPackage() + " " + request.GetPageToken() {
	case "six ":
		return &glassboxv1.SearchEventsResponse{Events: match("a"), NextPageToken: "empty"}, nil
	case "six empty":
		return &glassboxv1.SearchEventsResponse{NextPageToken: "damaged"}, nil
	case "six damaged":
		failure := connect.NewError(connect.CodeInternal, errors.New("the record of b is damaged; use the page token last"))
		failure.Meta().Set(eventfilter.ResumeHeader, "last")
		return nil, failure
	case "six last":
		return &glassboxv1.SearchEventsResponse{Events: match("c")}, nil
	case "secret ":
		return nil, connect.NewError(connect.CodePermissionDenied, errors.New("this key lacks the audit role"))
	}
	return &glassboxv1.SearchEventsResponse{}, nil
}

func TestSearchReadsEveryPageOfAServer(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle(glassboxv1connect.NewAuditServiceHandler(pagedAudit{}))
	server := httptest.NewUnstartedServer(mux)
	server.Config.Protocols = &http.Protocols{}
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	defer server.Close()
	t.Setenv("GLASSBOX_URL", server.URL)
	t.Setenv("GLASSBOX_API_KEY", "key")

	row := func(digit string) string {
		return "  " + strings.Repeat(digit, 32) + "  1970-01-01T00:00:01.000Z      7  download pip six@1.0\n"
	}
	if got := cli(t, "search", "--package", "six").want(t, 1); got.stdout != row("a")+row("c") || !strings.Contains(got.stderr, "the record of b is damaged\n") {
		t.Errorf("got %+v", got)
	}
	if got := cli(t, "search", "--package", "six", "--limit", "1").want(t, 0); got.stdout != row("a") || !strings.Contains(got.stderr, "more may match") {
		t.Errorf("got %+v", got)
	}
	cli(t, "search", "--package", "other").wantError(t, 0, "no event matches in the server's sessions")
	cli(t, "search", "--package", "secret").wantError(t, 1, "audit role")
	cli(t, "search", "--tenant", "acme").wantError(t, exitWrongCall, "unset GLASSBOX_URL")
}
