package hostlog

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"
	"golang.org/x/mod/sumdb/note"
)

// GenerateKey returns a new Ed25519 private key as PKCS #8 in PEM.
func GenerateKey() ([]byte, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	return cryptoutils.MarshalPrivateKeyToPEM(private)
}

// Key signs notes through a sigstore signer.
type Key struct {
	note.Verifier
	// Public is the key in the note format, as verifiers are given it.
	Public string

	signer signature.Signer
}

// LoadKey reads what GenerateKey returns, to sign for origin. With no origin
// it names a new one after the key.
func LoadKey(pem []byte, origin string) (*Key, error) {
	parsed, err := cryptoutils.UnmarshalPEMToPrivateKey(pem, cryptoutils.SkipPassword)
	if err != nil {
		return nil, err
	}
	private, ok := parsed.(ed25519.PrivateKey)
	if !ok {
		return nil, errors.New("it is not an Ed25519 key")
	}
	public := ed25519.PublicKey(private[ed25519.SeedSize:])
	if origin == "" {
		digest := sha256.Sum256(public)
		origin = "glassbox/" + hex.EncodeToString(digest[:12])
	}
	k := &Key{}
	if k.signer, err = signature.LoadED25519Signer(private); err != nil {
		return nil, err
	}
	if k.Public, err = note.NewEd25519VerifierKey(origin, public); err != nil {
		return nil, err
	}
	if k.Verifier, err = note.NewVerifier(k.Public); err != nil {
		return nil, err
	}
	return k, nil
}

// Sign checks its own signature, since a signer can return a bad one with no
// error.
func (k *Key) Sign(message []byte) ([]byte, error) {
	sig, err := k.signer.SignMessage(bytes.NewReader(message))
	if err == nil && !k.Verify(message, sig) {
		return nil, fmt.Errorf("the signer's signature does not verify with %s", k.Public)
	}
	return sig, err
}
