package verify

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// logKey is a key that a seed fixes, so that fuzzing workers agree on it.
type logKey struct {
	note.Signer
	public Key
}

func newLogKey(t testing.TB, origin string, seed byte) logKey {
	private, public, err := note.GenerateKey(rand.NewChaCha8([32]byte{seed}), origin)
	signer, notSigner := note.NewSigner(private)
	key, notKey := parseKey(public)
	if err != nil || notSigner != nil || notKey != nil {
		t.Fatal(err, notSigner, notKey)
	}
	return logKey{signer, key}
}

func fourKeys(t testing.TB) (a, b, c, thief logKey) {
	return newLogKey(t, "host", 1), newLogKey(t, "host", 2), newLogKey(t, "host", 3), newLogKey(t, "host", 4)
}

func statement(t testing.TB, label string, from, to logKey, signers ...note.Signer) string {
	signed, err := note.Sign(&note.Note{Text: fmt.Sprintf("glassbox key rotation 1\n%s %s\nnew %s\nsize 7\nroot %s\ntime 2026-01-02T03:04:05Z\n",
		label, from.public, to.public, tlog.Hash{1})}, signers...)
	if err != nil {
		t.Fatal(err)
	}
	return string(signed)
}

func handOver(t testing.TB, from, to logKey) string { return statement(t, "old", from, to, from, to) }

// impostor signs under another key's id.
type impostor struct {
	note.Signer
	as logKey
}

func (i impostor) KeyHash() uint32 { return i.as.KeyHash() }

func TestAStatementNeedsExactlyTheSignaturesOfItsKeys(t *testing.T) {
	a, b, _, thief := fourKeys(t)
	other := newLogKey(t, "other", 5)
	for name, forged := range map[string]string{
		"only the old key":       statement(t, "old", a, b, a),
		"only the new key":       statement(t, "old", a, b, b),
		"the new key twice":      statement(t, "old", a, b, b, b),
		"a forged old signature": statement(t, "old", a, b, impostor{thief, a}, b),
		"a forged new signature": statement(t, "old", a, b, a, impostor{thief, b}),
		"a third signature":      statement(t, "old", a, b, a, b, thief),
		"another new key":        strings.Replace(handOver(t, a, b), b.public.text, thief.public.text, 1),
		"another size":           strings.Replace(handOver(t, a, b), "size 7", "size 6", 1),
		"lost, called old":       strings.Replace(statement(t, "lost", a, b, b), "lost ", "old ", 1),
		"to another log":         handOver(t, a, other),
		"to itself":              handOver(t, a, a),
		"a later version":        strings.Replace(handOver(t, a, b), "rotation 1", "rotation 2", 1),
		"nothing":                "\n",
	} {
		if got, err := ParseRotations([]byte(forged)); err == nil || !strings.Contains(err.Error(), statementRemedy) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestStatementsAreReadAsMailLeavesThem(t *testing.T) {
	a, b, c, _ := fourKeys(t)
	first, second := handOver(t, a, b), handOver(t, b, c)
	got, err := ParseRotations([]byte("\uFEFF" + strings.ReplaceAll(first+"\n"+second, "\n", " \r\n  ")))
	if err != nil || len(got) != 2 || got[0].Statement() != first || got[1].Statement() != second || got[1].Tree().N != 7 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestFollowTrustsOnlyWhatATrustedKeyHandedOverTo(t *testing.T) {
	a, b, c, thief := fourKeys(t)
	ab, bc, lost := handOver(t, a, b), handOver(t, b, c), statement(t, "lost", a, b, b)
	for name, test := range map[string]struct {
		trusted, want       []logKey
		statements, refusal string
	}{
		"in any order":             {trusted: []logKey{a}, statements: bc + ab + ab, want: []logKey{a, b, c}},
		"never backwards":          {trusted: []logKey{b}, statements: ab + bc, want: []logKey{b, c}},
		"past a loss, given both":  {trusted: []logKey{a, b}, statements: lost + bc, want: []logKey{a, b, c}},
		"not past a loss":          {trusted: []logKey{a}, statements: lost + bc, refusal: "did not vouch"},
		"not over a missing link":  {trusted: []logKey{a}, statements: bc, refusal: "no trusted key leads"},
		"not to two successors":    {trusted: []logKey{a}, statements: ab + handOver(t, a, thief), refusal: "two successors"},
		"not from a dropped key":   {trusted: []logKey{b}, statements: ab + handOver(t, a, thief), refusal: "no trusted key leads"},
		"not to a claimed forbear": {trusted: []logKey{b}, statements: statement(t, "lost", thief, b, b), want: []logKey{b}},
	} {
		var trusted []Key
		for _, k := range test.trusted {
			trusted = append(trusted, k.public)
		}
		rotations, err := ParseRotations([]byte(test.statements))
		if err != nil {
			t.Fatal(name, err)
		}
		got, err := Follow(trusted, rotations)
		if !slices.EqualFunc(got, test.want, func(k Key, want logKey) bool { return k.text == want.public.text }) ||
			!strings.Contains(fmt.Sprint(err), test.refusal) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func FuzzRotations(f *testing.F) {
	a, b, c, thief := fourKeys(f)
	f.Add([]byte(handOver(f, a, b) + handOver(f, b, c)))
	f.Add([]byte(statement(f, "lost", a, thief, thief) + handOver(f, thief, c)))
	f.Fuzz(func(t *testing.T, file []byte) {
		rotations, err := ParseRotations(file)
		if err != nil {
			return
		}
		for _, r := range rotations {
			if again, err := ParseRotations([]byte(r.Statement())); err != nil || again[0].Statement() != r.Statement() {
				t.Fatalf("%q does not read back: %v", r.Statement(), err)
			}
		}
		keys, _ := Follow([]Key{a.public}, rotations)
		for _, k := range keys {
			if !slices.Contains([]string{a.public.text, b.public.text, c.public.text}, k.text) {
				t.Fatalf("%s is trusted", k)
			}
		}
	})
}
