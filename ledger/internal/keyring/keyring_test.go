package keyring

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/kms"
)

// deaf ignores its context, as sigstore's Vault client does.
type deaf struct {
	kms.SignerVerifier
	release chan struct{}
}

func (d deaf) SignMessage(io.Reader, ...signature.SignOption) ([]byte, error) {
	<-d.release
	return nil, errors.New("late\nand long")
}

func remoteAt(t testing.TB, at KMS) *Key {
	k, _, err := remoteKey(at, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public(), "host")
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func TestAKMSThatHangsIsGivenUpOnAndHoldsFewCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hanging := deaf{release: make(chan struct{})}
		kms.AddProvider("deaf://", func(context.Context, string, crypto.Hash, ...signature.RPCOption) (kms.SignerVerifier, error) {
			return hanging, nil
		})
		k, began := remoteAt(t, KMS{URI: "deaf://key"}), time.Now()
		for range 2 * maxAbandoned {
			if err := k.Try(t.Context()); !errors.Is(err, ErrKMS) || !errors.Is(err, errNoAnswer) {
				t.Fatal(err)
			}
		}
		if waited := time.Since(began); waited != maxAbandoned*callTimeout {
			t.Errorf("waited %v", waited)
		}
		close(hanging.release)
		synctest.Wait()
		if err := k.Try(t.Context()); !errors.Is(err, ErrKMS) || !strings.HasSuffix(err.Error(), ": late and long") {
			t.Errorf("it is not asked again: %v", err)
		}
	})
}

func TestAURICannotNameAProgramByItsPath(t *testing.T) {
	for _, uri := range []string{"../x://key", "a/b://key", "://key", "key", "a://", "a://b\nc"} {
		if _, err := Connect(t.Context(), KMS{URI: uri}, ""); err == nil || !strings.Contains(err.Error(), "is not a KMS key's URI") {
			t.Errorf("%q: %v", uri, err)
		}
	}
}

func FuzzKeyFile(f *testing.F) {
	inFile, err := Generate("host")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(inFile.stored)
	f.Add(remoteAt(f, KMS{URI: `hashivault://a "b"`, Version: "2"}).stored)
	f.Fuzz(func(t *testing.T, stored []byte) {
		k, err := parse(stored, "host")
		if err != nil {
			return
		}
		if again, err := parse(k.stored, "host"); err != nil || again.Public != k.Public || again.KMS != k.KMS {
			t.Fatalf("%q does not read back: %v", k.stored, err)
		}
		if program, _, _ := strings.Cut(k.KMS.URI, "://"); strings.Contains(program, "/") {
			t.Fatalf("%q names a path", program)
		}
	})
}
