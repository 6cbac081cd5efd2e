package review

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/glassbox/glassbox/ledger/verify"
)

func vectorFile(name string) []byte {
	return must(os.ReadFile(filepath.Join("../../ledger/testdata/vectors", name)))
}

func TestEveryVectorOfTheFormatGetsItsVerdictAndCanBeShown(t *testing.T) {
	var index struct {
		Vectors []struct {
			Name, Bundle, Key, Receipt string
			Exit                       int
			Events                     uint64
		}
	}
	if err := json.Unmarshal(vectorFile("index.json"), &index); err != nil || len(index.Vectors) == 0 {
		t.Fatal("no vectors: ", err)
	}
	for _, v := range index.Vectors {
		keys, err := verify.ParseKeys(vectorFile(v.Key))
		if err != nil || v.Receipt != "" {
			continue // It is about a file other than the bundle.
		}
		file := vectorFile(v.Bundle)
		r, size := bytes.NewReader(file), int64(len(file))
		trust, err := Check(r, size, verify.Options{Keys: keys})
		session, openErr := OpenBundle(t.Context(), r, size)
		if v.Exit == 2 {
			if !errors.Is(err, verify.ErrNotBundle) || !errors.Is(openErr, verify.ErrNotBundle) {
				t.Errorf("%s: got %v and %v", v.Name, err, openErr)
			}
			continue
		}
		if err != nil || openErr != nil || trust.GetVerdict() != verify.Verdict(v.Exit).String() || trust.GetBundleSha256() != fmt.Sprintf("%x", sha256.Sum256(file)) {
			t.Fatalf("%s: got %v, %v and %v", v.Name, trust, err, openErr)
		}
		for _, answer := range append(everything(t.Context(), session), trust) {
			wantVisible(t, answer, 3*longestText)
		}
		if v.Exit == 0 {
			if asked := must(Check(r, size, verify.Options{Keys: keys, Authorities: x509.NewCertPool()})).GetCheckedWith(); fmt.Sprint(asked) != "[timestamp-ca]" {
				t.Errorf("%s: checked with %q", v.Name, asked)
			}
		}
		card, keyless := must(session.Card(t.Context())), must(Check(r, size, verify.Options{}))
		if v.Exit != 1 && (card.GetEvents() != v.Events || card.GetDamage() != "" || keyless.GetVerdict() != "unchecked" || keyless.GetEvents() != v.Events) {
			t.Errorf("%s: got %v, and without keys %v", v.Name, card, keyless)
		}
	}
}
