//go:build linux

package test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

func (c *apiClient) privacy() glassboxv1connect.PrivacyServiceClient {
	return glassboxv1connect.NewPrivacyServiceClient(c.http, c.url)
}

// through returns the host as a client of its server sees it.
func (s *server) through(c *apiClient) *host {
	client := *s.host
	client.env = append(slices.Clone(s.env), "GLASSBOX_URL="+s.url, "GLASSBOX_API_KEY="+c.secret, "GLASSBOX_DATA="+filepath.Join(s.dir, "none"))
	return &client
}

// placesOf searches every name and byte of the data folder, and returns the top folders or files that have a text.
func (h *host) placesOf(text string) string {
	h.t.Helper()
	var places []string
	noError(h.t, fs.WalkDir(os.DirFS(h.data), ".", func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && entry.Type().IsRegular() {
			content, err = os.ReadFile(filepath.Join(h.data, path))
		}
		if strings.Contains(path, text) || bytes.Contains(content, []byte(text)) {
			top, _, _ := strings.Cut(path, "/")
			places = append(places, strings.TrimSuffix(top, "-wal"))
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
	return strings.Join(slices.Compact(places), " ")
}

func (h *host) expectPlaces(text, want string) {
	h.t.Helper()
	if got := h.placesOf(text); got != want {
		h.t.Errorf("%s is in %q, want %q", text, got, want)
	}
}

func TestErasureLeavesNoByteInTheDataFolder(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("policy: {evidence: {keep: [/work]}}")
	admin := s.as("acme", "--role", "admin")
	remote := s.through(admin)
	b := admin.sandbox(t, &glassboxv1.CreateSessionRequest{Labels: map[string]string{"customer": "mark-label"}, IdempotencyKey: "mark-key"})
	// What is printed and kept is spelt out nowhere else.
	b.prints(t, "printf 'mark-%s' first", "mark-first")
	b.prints(t, "printf 'mark-%s' second; mkdir -p /work; printf 'mark-%s' file >/work/mark-name", "mark-second")
	succeeds(b.Run(t.Context(), &glassboxv1.RunRequest{SessionId: b.id, Argv: []string{"mark-program"}}))(t)
	fails(admin.privacy().Erase(t.Context(), &glassboxv1.EraseRequest{Scope: &glassboxv1.EraseRequest_SessionId{SessionId: b.id}, Reason: "asked"}))(t, "session_running")
	receipt := b.destroy(t).Receipt
	s.expectPlaces("mark-label", "control.db ledger")
	s.expectPlaces("mark-key", "control.db")
	s.expectPlaces("mark-first", "output")
	s.expectPlaces("mark-file", "ledger")

	first := admin.list(t, b.id, event.CommandStart)[0].Seq
	remote.glassbox("erase", b.id, "--events", fmt.Sprint(first), "--reason", "asked", "--yes").is(t, 0)
	s.expectPlaces("mark-first", "")
	s.expectPlaces("mark-second", "output")
	s.expectPlaces("mark-label", "control.db ledger")
	fails(received(b.StreamOutput(t.Context(), &glassboxv1.StreamOutputRequest{ExecutionId: b.id + "-1"})))(t, "output_expired", "erased")

	s.glassbox("erase", b.id, "--reason", "asked").is(t, 2, "--yes")
	s.glassbox("erase", b.id, "--reason", "asked", "--yes", "--dry-run").is(t, 0)
	s.expectPlaces("mark-second", "output")
	s.must("erase", b.id, "--reason", "asked", "--yes")
	s.expectPlaces("mark-", "")
	if got := b.get(t); got.GetReason() != "destroyed" || len(got.GetLabels()) > 0 {
		t.Errorf("the session is now %v", got)
	}
	if got := s.verifyBundle(b.bundle(t), receipt).is(t, 0); !strings.Contains(got.stdout, "erased") {
		t.Errorf("verify says\n%s", got.stdout)
	}
}

func TestAHoldKeepsASessionAndItsOutputPastRetention(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("output: {retention: 0s}\ntenant_defaults: {retention: 1s}\ntenants: {forever: {retention: 0s}}")
	admin := s.as("acme", "--role", "admin")
	remote, scribe := s.through(admin), s.scribe()
	b := admin.sandbox(t, &glassboxv1.CreateSessionRequest{Labels: map[string]string{"customer": "mark-label"}})
	b.prints(t, "printf 'mark-%s' output", "mark-output")
	remote.must("hold", "set", "case-17", b.id, "--reason", "notice")
	b.destroy(t)
	scribe.session("forever", 4)
	forever := succeeds(scribe.records.Last())(t).String()
	scribe.session("acme", 4)
	eventually(t, "a later session is erased", func() bool { return s.events("last")[3].GetBody() == nil })
	time.Sleep(time.Second) // for the turn of output's retention

	s.expectPlaces("mark-label", "control.db ledger")
	if stdout, _, _ := b.output(t, &glassboxv1.StreamOutputRequest{ExecutionId: b.id + "-1"}); string(stdout) != "mark-output" {
		t.Errorf("the held output is %q", stdout)
	}
	remote.glassbox("erase", b.id, "--reason", "asked", "--yes").is(t, 1, `legal hold "case-17"`)
	remote.glassbox("erase", "tenant:acme", "--reason", "asked", "--yes").is(t, 3, b.id)
	if holds := remote.must("hold", "list"); !strings.Contains(holds, "case-17") || !strings.Contains(holds, "notice") {
		t.Errorf("after the tenant's erasure the holds are\n%s", holds)
	}
	remote.must("hold", "end", "case-17", "--reason", "settled")
	eventually(t, "retention erases the session", func() bool { return s.placesOf("mark-") == "" })
	if s.events(forever)[0].GetExec() == nil {
		t.Error("a tenant that keeps its details lost them")
	}
	if ends := admin.list(t, "", event.HoldEnd); len(ends) != 1 || ends[0].GetDetail().GetCaller().GetKeyId() == "" {
		t.Errorf("the hold's end is recorded as %v", ends)
	}
}

func TestDamageDoesNotCostAHeldSessionItsOutput(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("")
	b := s.as("acme").sandbox(t, &glassboxv1.CreateSessionRequest{})
	b.prints(t, "printf 'mark-%s' output", "mark-output")
	b.destroy(t)
	s.must("hold", "set", "case-17", b.id, "--reason", "notice")
	// As if an erasure had died before its sweep, and the record was then damaged.
	noError(t, os.MkdirAll(filepath.Join(s.data, "ledger/sweeping"), 0o700))
	noError(t, os.WriteFile(filepath.Join(s.data, "ledger/sweeping", b.id+".x"), nil, 0o600))
	noError(t, os.Truncate(filepath.Join(s.data, "ledger/streams", b.id, "details"), 100))
	s.scribe().session("other", 4)
	s.must("erase", "last", "--reason", "asked", "--yes")
	if left := succeeds(os.ReadDir(filepath.Join(s.data, "ledger/sweeping")))(t); len(left) > 0 {
		t.Errorf("%v was not swept", left)
	}
	s.expectPlaces("mark-output", "output")
}

func TestATenantsErasureReachesItsCacheAndLaterExports(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	scribe := h.scribe()
	for tenant, text := range map[string]string{"acme": "mark-package", "other": "spared-package"} {
		name := sha256.Sum256([]byte(tenant))
		h.write(fmt.Sprintf("data/packages/v1/%x/entry", name[:16]), text)
	}
	scribe.session("acme", 8)
	s := h.serve("")
	admin := s.as("acme", "--role", "admin")
	scribe.session("other", 0)
	exported := func() (all string) {
		for _, piece := range succeeds(received(admin.ExportEvents(t.Context(), &glassboxv1.ExportEventsRequest{Format: "json"})))(t) {
			all += string(piece.Data)
		}
		return all
	}
	if !strings.Contains(exported(), "/work/out") {
		t.Fatal("the export lacks the details")
	}
	h.glassbox("erase", "--older-than", "1d", "--tenant", "acme", "--reason", "old", "--yes").is(t, 0).prints(t, "erased 0 details of sessions that ended over 1d ago (sessions: 0)\n")
	h.glassbox("erase", "--older-than", "30", "--tenant", "acme", "--reason", "old", "--yes").is(t, 2, "90d")
	h.glassbox("erase", "tenant:acme", "--events", "", "--reason", "asked", "--yes").is(t, 2, "3,7-9")
	h.glassbox("erase", "tenant:acme", "--yes").is(t, 2, "--reason")
	h.must("erase", "tenant:acme", "--reason", "contract ended", "--yes")
	h.expectPlaces("/work/out", "")
	h.expectPlaces("mark-package", "")
	h.expectPlaces("spared-package", "packages")
	if all := exported(); strings.Contains(all, "/work/out") || !strings.Contains(all, "contract ended") {
		t.Errorf("the export is now\n%s", all)
	}
}

func TestDetailsAreWithheldByEveryRoute(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("")
	auditor, scribe := s.as("acme"), s.scribe()
	scribe.session("acme", 8)
	id := succeeds(scribe.records.Last())(t).String()
	arguments := []string{"bundle", id, "-o", "-", "--withhold-kind", "file", "--withhold", "cc -o /work/out/4"}
	route := "/v1/sessions/" + id + "/bundle?withhold_kind=file&withhold=cc+-o+/work/out/4"
	for _, zip := range []string{s.must(arguments...), s.through(auditor).must(arguments...), auditor.fetch(t, http.MethodGet, route, nil).body} {
		got := s.verifyBundle([]byte(zip), "").is(t, 3)
		if !strings.Contains(got.stdout, "the details of 7") || strings.Count(zip, "/work/out/") != 1 {
			t.Errorf("the bundle has %d paths, and verify says\n%s", strings.Count(zip, "/work/out/"), got.stdout)
		}
	}
	records := auditor.list(t, "", event.Withholding)
	if len(records) != 3 || slices.ContainsFunc(records, func(e *glassboxv1.Event) bool { return e.GetDetail().GetPrivacy().GetEvents() != 7 }) {
		t.Errorf("recorded as %v", records)
	}
	s.expectPlaces("cc -o", "")
	if got := auditor.fetch(t, http.MethodGet, "/v1/sessions/"+id+"/bundle?withold=cc", nil); got.status != http.StatusBadRequest {
		t.Errorf("a misspelt query gave %d", got.status)
	}
}
