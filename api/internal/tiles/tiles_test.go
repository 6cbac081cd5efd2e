//go:build linux

package tiles

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/tessera/client"
	"golang.org/x/mod/sumdb/note"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newLog(t *testing.T) (records *ledger.Ledger, dir string, handler http.Handler) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	dir = t.TempDir()
	records = must(ledger.Open(t.Context(), dir))
	t.Cleanup(func() { _ = records.Close() })
	return records, dir, http.StripPrefix("/log/", Handler(records, slog.New(slog.DiscardHandler)))
}

// grow adds entries to the log: three, and extra more.
func grow(t *testing.T, records *ledger.Ledger, extra int) {
	for range extra {
		must(0, records.AppendTenant(t.Context(), "acme", ledger.Entry{Kind: event.FileWrite, Source: event.SourceAPI}))
	}
	must(must(records.Create(t.Context(), "acme")).Close(t.Context()))
}

func TestTesserasClientFollowsTheLogAndProvesEachEntry(t *testing.T) {
	records, _, handler := newLog(t)
	server := httptest.NewServer(handler)
	defer server.Close()
	ctx, key := t.Context(), must(note.NewVerifier(records.PublicKeys()[0]))
	fetcher := must(client.NewHTTPFetcher(must(url.Parse(server.URL+"/log/")), server.Client()))
	tracker := must(client.NewLogStateTracker(ctx, fetcher.ReadTile, nil, key, key.Name(), client.UnilateralConsensus(fetcher.ReadCheckpoint)))
	var sizes []uint64
	var roots [][]byte
	for _, extra := range []int{0, 260, 0} {
		grow(t, records, extra)
		if _, _, _, err := tracker.Update(ctx); err != nil {
			t.Fatal(err)
		}
		sizes, roots = append(sizes, tracker.Latest().Size), append(roots, tracker.Latest().Hash)
	}
	if fmt.Sprint(sizes) != "[4 267 270]" {
		t.Fatalf("it saw the sizes %v", sizes)
	}
	// The partial tiles of the first checkpoint are gone by now.
	for i, size := range sizes {
		prover := must(client.NewProofBuilder(ctx, size, fetcher.ReadTile))
		for index := range size {
			entry := must(client.GetEntryBundle(ctx, fetcher.ReadEntryBundle, index/256, size)).Entries[index%256]
			if err := proof.VerifyInclusion(rfc6962.DefaultHasher, index, size, rfc6962.DefaultHasher.HashLeaf(entry), must(prover.InclusionProof(ctx, index)), roots[i]); err != nil {
				t.Fatalf("entry %d of %d: %v", index, size, err)
			}
		}
	}
}

func get(handler http.Handler, path string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, &http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/log/" + path}})
	return answer
}

func TestOnlyTilesMayBeCached(t *testing.T) {
	records, _, handler := newLog(t)
	grow(t, records, 0)
	const text, tile = "text/plain; charset=utf-8 / no-cache", "application/octet-stream / public, max-age=31536000, immutable"
	for path, want := range map[string]string{"checkpoint": text, "checkpoint.witnessed": text, "tile/0/000.p/4": tile, "tile/entries/000.p/4": tile} {
		answer := get(handler, path)
		if got := answer.Header().Get("Content-Type") + " / " + answer.Header().Get("Cache-Control"); answer.Code != http.StatusOK || got != want {
			t.Errorf("%s: %d, %s", path, answer.Code, got)
		}
	}
}

func TestNothingButSignedTilesIsServed(t *testing.T) {
	records, dir, handler := newLog(t)
	grow(t, records, 0)
	// A crash before signing leaves such files, which the next batch replaces.
	unsigned := []string{"tile/0/000.p/5", "tile/entries/000.p/5", "tile/0/000", "tile/1/000.p/1"}
	for _, path := range unsigned {
		path = filepath.Join(dir, "ledger/log", path)
		must(0, os.MkdirAll(filepath.Dir(path), 0o700))
		must(0, os.WriteFile(path, bytes.Repeat([]byte{1}, 32), 0o600))
	}
	for _, path := range append(unsigned,
		"", "tile", "tile/0/", "tile/0/000.p", ".state/treeState", "../../keys/signer.pem", "tile/../../origin", "tile/0/../0/000.p/4",
		"tile/data/000.p/4", "tile/-1/000.p/4", "tile/00/000.p/4", "tile/0/000.p/04", "tile/0/000.p/0", "tile/0/000.p/4\x00", "tile/63/000",
		"tile/0/"+strings.Repeat("x999/", 9)+"999",
	) {
		if answer := get(handler, path); answer.Code != http.StatusNotFound || answer.Header().Get("Cache-Control") != "no-store" {
			t.Errorf("%q: %d, %v", path, answer.Code, answer.Header())
		}
	}
}

func FuzzAPathGivesATileOrNothing(f *testing.F) {
	dir := f.TempDir()
	must(0, os.CopyFS(dir, os.DirFS("../../../ledger/testdata/v1/data")))
	handler := http.StripPrefix("/log/", Handler(must(ledger.OpenReadOnly(dir)), slog.New(slog.DiscardHandler)))
	known := map[string]bool{"checkpoint": true, "checkpoint.witnessed": true}
	for _, path := range must(filepath.Glob(dir + "/ledger/log/tile/*/*/*")) {
		path = strings.TrimPrefix(path, dir+"/ledger/log/")
		known[path] = true
		f.Add(path)
	}
	f.Add("tile/0/x001/234.p/8")
	f.Fuzz(func(t *testing.T, path string) {
		if code := get(handler, path).Code; known[path] && code != http.StatusOK || !known[path] && code != http.StatusNotFound {
			t.Errorf("%q: %d", path, code)
		}
	})
}
