package ledger

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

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

// openIn opens the ledger of a pretend machine, whose data folder and guard are
// both under root.
func openIn(t testing.TB, root string, disk durable.Disk) (*Ledger, error) {
	l, err := open(t.Context(), filepath.Join(root, "data"), filepath.Join(root, "guard"), disk)
	if err == nil {
		t.Cleanup(func() { _ = l.Close() })
	}
	return l, err
}

func newLedger(t testing.TB) *Ledger { return must(openIn(t, t.TempDir(), durable.Disk{})) }

func numbered(n int) Entry {
	return Entry{Kind: event.FileWrite, Source: event.SourceGuestKernel, Outcome: event.Success, Detail: fmt.Appendf(nil, "secret %d.", n)}
}

// session records a closed session with a seal after each group of events.
func session(t testing.TB, l *Ledger, groups ...int) Receipt {
	t.Helper()
	return fill(t, must(l.Create(t.Context(), "acme")), groups...)
}

func fill(t testing.TB, s *Stream, groups ...int) Receipt {
	t.Helper()
	n := 0
	for _, size := range groups {
		var entries []Entry
		for range size {
			entries = append(entries, numbered(n))
			n++
		}
		check(t, s.Append(entries...))
		must(s.seal(ifChanged))
	}
	return must(s.Close(t.Context()))
}

func readAll(l *Ledger, id record.StreamID, from uint64) (events []record.Event, err error) {
	for e, err := range l.Events(id, from) {
		if err != nil {
			return events, err
		}
		events = append(events, e)
	}
	return events, nil
}

func export(t testing.TB, l *Ledger, id record.StreamID) []byte {
	t.Helper()
	var b bytes.Buffer
	check(t, l.WriteBundle(t.Context(), &b, id))
	return b.Bytes()
}

func trusting(l *Ledger) verify.Options {
	return verify.Options{Keys: must(verify.ParseKeys([]byte(strings.Join(l.PublicKeys(), "\n"))))}
}

func withReceipt(l *Ledger, r Receipt) verify.Options {
	options := trusting(l)
	options.Receipt = &r
	return options
}

// expect verifies a bundle, and checks the verdict and a part of its grounds.
func expect(t testing.TB, file []byte, options verify.Options, verdict verify.Verdict, grounds string) verify.Report {
	t.Helper()
	r, err := verify.Bundle(bytes.NewReader(file), int64(len(file)), options)
	check(t, err)
	got := r.Where + ": " + r.Why + strings.Join(r.Incomplete, "; ")
	if r.Verdict != verdict || !strings.Contains(got, grounds) {
		t.Fatalf("got %v (%s), want %v (%s)", r.Verdict, got, verdict, grounds)
	}
	return r
}

// members is a bundle taken apart, to be altered and zipped again.
type members map[string][]byte

func unzip(file []byte) members {
	m := members{}
	for _, f := range must(zip.NewReader(bytes.NewReader(file), int64(len(file)))).File {
		m[f.Name] = must(io.ReadAll(must(f.Open())))
	}
	return m
}

func (m members) zip(extra ...string) []byte { return m.zipWith(zip.Store, extra...) }

func (m members) zipWith(method uint16, extra ...string) []byte {
	var b bytes.Buffer
	z := zip.NewWriter(&b)
	for _, name := range append(slices.Sorted(maps.Keys(m)), extra...) {
		must(must(z.CreateHeader(&zip.FileHeader{Name: name, Method: method})).Write(m[name]))
	}
	if err := z.Close(); err != nil {
		panic(err)
	}
	return b.Bytes()
}

// frames splits a headers, details or seals member.
func (m members) frames(name string) (frames [][]byte) {
	for b := m[name]; len(b) > 0; {
		var size int
		switch {
		case strings.HasSuffix(name, "headers"):
			size = 2 + int(binary.BigEndian.Uint16(b))
		case strings.HasSuffix(name, "details"):
			size = 5 + int(binary.BigEndian.Uint32(b[1:]))
		default:
			size = wire.SealSize + 9 + 32*int(b[wire.SealSize+8])
		}
		frames, b = append(frames, slices.Clone(b[:size])), b[size:]
	}
	return frames
}

// edit returns a copy in which the named members' frames are changed.
func (m members) edit(change func([][]byte) [][]byte, names ...string) members {
	edited := maps.Clone(m)
	for _, name := range names {
		edited[name] = bytes.Join(change(m.frames(name)), nil)
	}
	return edited
}

// cut returns the bundle as it was at an earlier seal.
func (m members) cut(seal int) members {
	count := must(wire.ParseSeal(m.frames("seals")[seal][:wire.SealSize])).Count
	return m.edit(func(f [][]byte) [][]byte { return f[:seal+1] }, "seals").
		edit(func(f [][]byte) [][]byte { return f[:count] }, "headers", "details")
}

func (m members) blank(member string, seq int, state record.DetailState) members {
	return m.edit(func(f [][]byte) [][]byte {
		f[seq] = wire.AppendDetailPrefix(nil, state, 0)
		return f
	}, member)
}

// erase erases events first to last of target, which is the stream id or its annex.
func erase(t testing.TB, l *Ledger, id, target record.StreamID, first, last uint64) {
	t.Helper()
	s := must(l.snapshot(id))
	defer s.Close()
	if target == id {
		must(l.Erase(t.Context(), Erasure{Tenant: s.Charter.Tenant, Reason: "on request"}, id, Span{first, last}))
		return
	}
	// The format allows this, though no call asks for it.
	check(t, l.carryOut(t.Context(), []plan{{s.Charter, target, spans{{first, last}}}}, "on request"))
}

// clone records a session that descends from the seal of a receipt.
func clone(t testing.TB, l *Ledger, from Receipt, groups ...int) Receipt {
	t.Helper()
	seal := must(wire.ParseSeal(from.Seal))
	return fill(t, must(l.create(t.Context(), wire.Charter{
		Stream: record.NewStreamID(), Role: wire.Session, Origin: l.origin, Tenant: "acme",
		Parent: record.Anchor{Stream: from.Stream, Seal: seal.Number, Hash: chain.SealHash(seal)},
	})), groups...)
}

// with returns a copy that also holds another bundle's streams, behind a prefix.
func (m members) with(prefix string, other members) members {
	joined := maps.Clone(m)
	for name, content := range other {
		if name != "checkpoint" && name != "glassbox-bundle" {
			joined[prefix+name] = content
		}
	}
	return joined
}

func copyDir(t testing.TB, from, to string) {
	t.Helper()
	check(t, os.RemoveAll(to))
	check(t, os.CopyFS(to, os.DirFS(from)))
}
