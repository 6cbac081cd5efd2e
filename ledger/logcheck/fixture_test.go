//go:build linux

package logcheck

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

const tenant = "acme"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if _, alarm := err.(*Alarm); alarm || err == nil || !strings.Contains(err.Error(), text) { //nolint:errorlint // An alarm is never wrapped.
		t.Fatalf("got %#v, want no verdict and %q", err, text)
	}
}

func copyDir(t testing.TB, from, to string) string {
	t.Helper()
	check(t, os.RemoveAll(to))
	check(t, os.CopyFS(to, os.DirFS(from)))
	return to
}

// host is a real ledger, with a fork guard of its own.
type host struct {
	*ledger.Ledger
	t     *testing.T
	dir   string
	trust verify.Options
}

func newHost(t *testing.T) *host { return hostIn(t, t.TempDir()) }

func hostIn(t *testing.T, dir string) *host {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	l := must(ledger.Open(t.Context(), dir))
	t.Cleanup(func() { _ = l.Close() })
	return &host{l, t, dir, verify.Options{Keys: must(verify.ParseKeys([]byte(strings.Join(l.PublicKeys(), "\n"))))}}
}

// twin is a copy of the host on another machine, where no guard stops it.
func (h *host) twin() *host { return hostIn(h.t, copyDir(h.t, h.dir, h.t.TempDir())) }

func (h *host) log() *Log { return must(Open(h.dir)) }

func (h *host) streamDir(id record.StreamID) string {
	return filepath.Join(h.dir, "ledger", "streams", id.String())
}

var aWrite = ledger.Entry{Kind: event.FileWrite, Source: event.SourceGuestKernel, Outcome: event.Success, Detail: []byte("a secret")}

// step adds an event and a seal to a session.
func (h *host) step(s *ledger.Stream) record.Receipt {
	check(h.t, s.Append(aWrite))
	return must(s.Receipt(h.t.Context()))
}

// begin returns a session with seals 0 and 1.
func (h *host) begin() *ledger.Stream {
	s := must(h.Create(h.t.Context(), tenant))
	h.step(s)
	return s
}

// session returns the receipt of seal 2, the final one, of a new session.
func (h *host) session() record.Receipt { return must(h.begin().Close(h.t.Context())) }

func (h *host) bundle(id record.StreamID) []byte {
	var b bytes.Buffer
	check(h.t, h.WriteBundle(h.t.Context(), &b, id))
	return b.Bytes()
}

// twoHistories has the host end one session twice in one log, by putting its files back in between.
func (h *host) twoHistories() (id record.StreamID, first, second []byte) {
	s := h.begin()
	id, saved := s.ID(), copyDir(h.t, h.dir, h.t.TempDir())
	must(s.Close(h.t.Context()))
	first = h.bundle(id)
	for _, folder := range []string{"ledger/open", "ledger/streams/" + id.String()} {
		copyDir(h.t, filepath.Join(saved, folder), filepath.Join(h.dir, folder))
	}
	check(h.t, h.Recover(h.t.Context(), nil))
	return id, first, h.bundle(id)
}

// rezip returns a bundle whose members have been through change.
func rezip(bundle []byte, change func(name string, content []byte) []byte) []byte {
	var b bytes.Buffer
	z := zip.NewWriter(&b)
	for _, f := range must(zip.NewReader(bytes.NewReader(bundle), int64(len(bundle)))).File {
		must(must(z.Create(f.Name)).Write(change(f.Name, must(io.ReadAll(must(f.Open()))))))
	}
	must(0, z.Close())
	return b.Bytes()
}

// cut keeps a bundle's first seals and events.
func cut(bundle []byte, seals, events int) []byte {
	return rezip(bundle, func(name string, b []byte) []byte {
		end := 0
		for i := range max(seals, events) {
			switch {
			case name == "seals" && i < seals:
				end += wire.SealSize + 9 + 32*int(b[end+wire.SealSize+8])
			case name == "headers" && i < events:
				end += 2 + int(binary.BigEndian.Uint16(b[end:]))
			case name == "details" && i < events:
				end += 5 + int(binary.BigEndian.Uint32(b[end+1:]))
			case name != "seals" && name != "headers" && name != "details":
				return b
			}
		}
		return b[:end]
	})
}

func served(t *testing.T, handler http.HandlerFunc) *Log {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	l := must(Open(server.URL))
	t.Cleanup(l.Close)
	return l
}
