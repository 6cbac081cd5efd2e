package ledger

import (
	"archive/zip"
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	notes "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/glassbox/glassbox/ledger/bundle"
	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

func TestAlteredEventsAreNamed(t *testing.T) {
	l := newLedger(t)
	id, otherID := session(t, l, 3, 3).Stream, session(t, l, 3, 3).Stream
	m, other := unzip(export(t, l, id)), unzip(export(t, l, otherID))
	both := []string{"headers", "details"}
	for i := range 6 {
		spliced := m
		for _, name := range both {
			spliced = spliced.edit(func(f [][]byte) [][]byte { return append(f[:i], other.frames(name)[i:]...) }, name)
		}
		for name, c := range map[string]struct {
			altered members
			place   int
		}{
			"changed detail": {m.edit(func(f [][]byte) [][]byte { f[i][len(f[i])-1]++; return f }, "details"), i},
			"changed kind": {m.edit(func(f [][]byte) [][]byte {
				f[i] = bytes.Replace(f[i], []byte("file.write"), []byte("file.chmod"), 1)
				return f
			}, "headers"), i},
			"dropped":  {m.edit(func(f [][]byte) [][]byte { return slices.Delete(f, i, i+1) }, both...), i},
			"repeated": {m.edit(func(f [][]byte) [][]byte { return slices.Insert(f, i, f[i]) }, both...), i + 1},
			"swapped": {m.edit(func(f [][]byte) [][]byte {
				f[i], f[(i+1)%6] = f[(i+1)%6], f[i]
				return f
			}, both...), min(i, (i+1)%6)},
			"spliced":            {spliced, i},
			"detail stripped":    {m.edit(func(f [][]byte) [][]byte { return slices.Delete(f, i, i+1) }, "details"), i},
			"called erased":      {m.blank("details", i, record.Erased), i},
			"detail of no state": {m.blank("details", i, 3), i},
		} {
			t.Run(fmt.Sprint(name, " ", i), func(t *testing.T) {
				expect(t, c.altered.zip(), trusting(l), verify.Altered, fmt.Sprintf("event %d: ", c.place))
			})
		}
		expect(t, m.blank("details", i, record.Withheld).zip(), trusting(l), verify.Incomplete, fmt.Sprint("1 detail withheld, at event ", i))
	}
}

func TestWellFormedForgeriesFail(t *testing.T) {
	l := newLedger(t)
	id := session(t, l, 3).Stream
	m := unzip(export(t, l, id))
	events := must(readAll(l, id, 0))
	// forge keeps the first events and chains new ones to them.
	forge := func(keep, add int) (members, record.Hash) {
		forged := m.edit(func(f [][]byte) [][]byte { return f[:keep] }, "headers", "details")
		batch := chain.Batch{Headers: forged["headers"], Details: forged["details"]}
		b := chain.Builder{Stream: id, At: chain.Position{Count: uint64(keep), Head: events[keep-1].Hash}}
		for range add {
			b.Add(&batch, record.Header{Kind: "k", Source: "s"}, nil, time.Now())
		}
		forged["headers"], forged["details"] = batch.Headers, batch.Details
		return forged, b.At.Head
	}
	appended, _ := forge(3, 1)
	expect(t, appended.zip(), trusting(l), verify.Altered, "event 3: no seal covers it")
	rewritten, head := forge(1, 2)
	expect(t, rewritten.zip(), trusting(l), verify.Altered, "event 2: it is not the one that seal 1 fixed")
	resealed := rewritten.edit(func(f [][]byte) [][]byte { copy(f[1][42:], head[:]); return f }, "seals")
	expect(t, resealed.zip(), trusting(l), verify.Altered, "seal 1: it is not in the signed log")
	dropped := m.edit(func(f [][]byte) [][]byte { return slices.Delete(f, 1, 2) }, "seals")
	expect(t, dropped.zip(), trusting(l), verify.Altered, "seal 1: seal 2 stands in its place")
}

func TestEveryChangedByteOfEveryMemberFails(t *testing.T) {
	l := newLedger(t)
	id := session(t, l, 1, 2).Stream
	erase(t, l, id, id, 1, 1)
	m, options := unzip(export(t, l, id)), trusting(l)
	expect(t, m.zip(), options, verify.Intact, "")
	for name, content := range m {
		for i := range content {
			content[i] ^= 1 << (i % 8)
			file := m.zip()
			if r, _ := verify.Bundle(bytes.NewReader(file), int64(len(file)), options); r.Verdict != verify.Altered {
				t.Errorf("byte %d of %s changed: %v", i, name, r.Verdict)
			}
			content[i] ^= 1 << (i % 8)
		}
	}
}

func TestDamagedZipIsNeitherIntactNorAnotherKindOfFile(t *testing.T) {
	l := newLedger(t)
	file, options := export(t, l, session(t, l, 2).Stream), trusting(l)
	want := must(bundleEvents(file))
	for size := 4; size < len(file); size++ {
		expect(t, file[:size], options, verify.Altered, "zip file")
		if _, err := bundleEvents(file[:size]); !errors.Is(err, bundle.ErrDamaged) {
			t.Fatalf("cut to %d bytes: %v", size, err)
		}
	}
	for i := range file {
		flipped := slices.Clone(file)
		flipped[i] ^= 1 << (i % 8)
		r, err := verify.Bundle(bytes.NewReader(flipped), int64(len(flipped)), options)
		check(t, err)
		// Such things as the zip's dates are no part of the record.
		if r.Verdict != verify.Altered && (!reflect.DeepEqual(unzip(flipped), unzip(file)) || !reflect.DeepEqual(must(bundleEvents(flipped)), want)) {
			t.Errorf("byte %d changed: %v", i, r.Verdict)
		}
	}
}

func TestZipMayHoldNothingButTheBundle(t *testing.T) {
	l := newLedger(t)
	file, options := export(t, l, session(t, l, 2).Stream), trusting(l)
	m := unzip(file)
	expect(t, m.zipWith(zip.Deflate), options, verify.Intact, "")
	expect(t, m.zip("README"), options, verify.Altered, `unknown member "README"`)
	expect(t, m.zip("annex.seals"), options, verify.Altered, "unknown member")
	expect(t, m.zip("headers"), options, verify.Altered, "twice")
	expect(t, append([]byte("#!/bin/sh\n"), file...), options, verify.Altered, "zip file")
	expect(t, append(slices.Clone(file), "more"...), options, verify.Altered, "no member")
	for name := range m {
		without := maps.Clone(m)
		delete(without, name)
		expect(t, without.zip(), options, verify.Altered, "is missing")
	}
	var crowd []string
	for i := range 20000 {
		crowd = append(crowd, fmt.Sprint(i))
	}
	expect(t, members{"glassbox-bundle": m["glassbox-bundle"]}.zip(crowd...), options, verify.Altered, "far too long")
	bomb := maps.Clone(m)
	bomb["details"] = make([]byte, 100<<20)
	expect(t, bomb.zipWith(zip.Deflate), options, verify.Altered, "out of all proportion")
	bomb["details"] = []byte{0, 0xff, 0xff, 0xff, 0xff}
	expect(t, bomb.zip(), options, verify.Altered, "over the limit of 8 MiB")

	newer := maps.Clone(m)
	newer["glassbox-bundle"] = []byte("glassbox bundle 2\n")
	for _, other := range [][]byte{nil, []byte("hello"), members{"a.txt": nil}.zip(), members{}.zip(), newer.zip()} {
		_, err := verify.Bundle(bytes.NewReader(other), int64(len(other)), options)
		if _, readErr := bundleEvents(other); !errors.Is(err, verify.ErrNotBundle) || !errors.Is(readErr, bundle.ErrNotBundle) {
			t.Errorf("%.20q: %v; %v", other, err, readErr)
		}
	}
}

func TestTailCutBackToASealIsOpenOrCutUnlessThereIsAReceipt(t *testing.T) {
	l := newLedger(t)
	receipt := session(t, l, 2, 2)
	m := unzip(export(t, l, receipt.Stream))
	for seal := range 3 {
		expect(t, m.cut(seal).zip(), trusting(l), verify.Incomplete, "open or cut")
		expect(t, m.cut(seal).zip(), withReceipt(l, receipt), verify.Altered, fmt.Sprintf("seal %d: it is missing", seal+1))
	}
	expect(t, m.zip(), withReceipt(l, session(t, l, 1)), verify.Altered, "receipt: it is for session")
	receipt.Seal[wire.SealSize-1]++
	expect(t, m.zip(), withReceipt(l, receipt), verify.Altered, "receipt: it was changed")
}

type ecdsaSigner struct {
	name string
	key  *ecdsa.PrivateKey
}

func (s ecdsaSigner) der() []byte  { return must(x509.MarshalPKIXPublicKey(&s.key.PublicKey)) }
func (s ecdsaSigner) Name() string { return s.name }

func (s ecdsaSigner) KeyHash() uint32 {
	sum := sha256.Sum256(s.der())
	return binary.BigEndian.Uint32(sum[:])
}

func (s ecdsaSigner) Sign(message []byte) ([]byte, error) {
	sum := sha256.Sum256(message)
	return ecdsa.SignASN1(rand.Reader, s.key, sum[:])
}

func TestOnlyATrustedKeyOfThisLogCounts(t *testing.T) {
	l := newLedger(t)
	m := unzip(export(t, l, session(t, l, 1).Stream))
	text, _, _ := strings.Cut(string(m["checkpoint"]), "\n\n")
	signedBy := func(signers ...note.Signer) []byte {
		signed := maps.Clone(m)
		signed["checkpoint"] = must(note.Sign(&note.Note{Text: text + "\n"}, signers...))
		return signed.zip()
	}
	keys := func(lines ...string) verify.Options {
		return verify.Options{Keys: must(verify.ParseKeys([]byte(strings.Join(lines, "\n"))))}
	}
	host := must(l.ring.Current())
	private, _, err := note.GenerateKey(rand.Reader, l.origin)
	check(t, err)
	expect(t, signedBy(must(note.NewSigner(private))), trusting(l), verify.Altered, "checkpoint: it is not signed by a trusted key")

	other := newLedger(t)
	expect(t, m.zip(), trusting(other), verify.Altered, "not signed by a trusted key")
	expect(t, signedBy(must(other.ring.Current())), keys(l.keys[0], other.keys[0]), verify.Altered, "another log's")

	kms := ecdsaSigner{l.origin, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	kmsKey := fmt.Sprintf("%s+%08x+%s", l.origin, kms.KeyHash(), base64.StdEncoding.EncodeToString(append([]byte{2}, kms.der()...)))
	for _, file := range [][]byte{m.zip(), signedBy(kms), signedBy(host, kms)} {
		expect(t, file, keys(l.keys[0], kmsKey), verify.Intact, "")
	}

	private, _, err = note.GenerateKey(rand.Reader, "witness.example")
	check(t, err)
	r := expect(t, signedBy(host, must(notes.NewSignerForCosignatureV1(private))), trusting(l), verify.Intact, "")
	if !strings.Contains(strings.Join(r.NotChecked, "\n"), "1 signature on the checkpoint") {
		t.Errorf("not checked: %q", r.NotChecked)
	}
}

func TestErasureCountsOnlyWithItsSealedRecord(t *testing.T) {
	l := newLedger(t)
	receipt, other := session(t, l, 5), session(t, l, 5).Stream
	id := receipt.Stream
	erase(t, l, id, id, 1, 2)
	erase(t, l, id, chain.AnnexID(id), 0, 0)
	erase(t, l, other, other, 0, 4)
	file := export(t, l, id)
	if r := expect(t, file, withReceipt(l, receipt), verify.Intact, ""); r.Erased != 2 || bytes.Contains(file, numbered(1).Detail) {
		t.Errorf("%d erased", r.Erased)
	}
	m := unzip(file)
	for _, seq := range []int{0, 3} {
		expect(t, m.blank("details", seq, record.Erased).zip(), trusting(l), verify.Altered, "no sealed erasure record")
	}
	expect(t, m.blank("annex.details", 1, record.Erased).zip(), trusting(l), verify.Altered, "annex event 1: ")
	borrowed := unzip(export(t, l, other))
	for _, name := range []string{"annex.charter", "annex.seals", "annex.headers", "annex.details"} {
		m[name] = borrowed[name]
	}
	expect(t, m.zip(), trusting(l), verify.Altered, "annex.charter: ")
	maps.DeleteFunc(m, func(name string, _ []byte) bool { return strings.HasPrefix(name, "annex.") })
	expect(t, m.zip(), trusting(l), verify.Altered, "event 1: its detail is marked erased")
}

func TestAncestorsProveTheDescent(t *testing.T) {
	l := newLedger(t)
	grandparent := session(t, l, 2)
	parent := clone(t, l, grandparent, 1, 1)
	child := clone(t, l, parent, 1)
	erase(t, l, parent.Stream, parent.Stream, 0, 0)
	of := func(r Receipt) members { return unzip(export(t, l, r.Stream)) }

	r := expect(t, of(child).zip(), trusting(l), verify.Intact, "")
	if r.Parent.Stream != parent.Stream || !strings.Contains(strings.Join(r.NotChecked, "\n"), parent.Stream.String()) {
		t.Errorf("got %+v", r)
	}
	whole := of(child).with("ancestor1.", of(parent)).with("ancestor2.", of(grandparent))
	if r := expect(t, whole.zip(), trusting(l), verify.Intact, ""); r.Ancestors != 2 {
		t.Errorf("%d ancestors", r.Ancestors)
	}
	expect(t, whole.blank("ancestor2.details", 1, record.Withheld).zip(), trusting(l), verify.Incomplete, "ancestor2 event 1")
	expect(t, of(child).with("ancestor1.", of(grandparent)).zip(), trusting(l), verify.Altered, "ancestor1 seal")
	expect(t, of(child).with("ancestor1.", of(parent).cut(1)).zip(), trusting(l), verify.Altered, "ancestor1 seal 1")
	expect(t, of(child).with("ancestor2.", of(parent)).zip(), trusting(l), verify.Altered, "unknown member")
}
