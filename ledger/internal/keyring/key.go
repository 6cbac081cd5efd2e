// Package keyring keeps the host log's keys: the one that signs, in a file or a
// KMS, and the public halves of all that ever did. No signature leaves it
// unchecked. One atomic write changes which key signs, so a crash at any point
// of a rotation leaves a key that works.
package keyring

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"
	notes "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"
)

// typeECDSA marks an ECDSA key in the signed-note format.
const typeECDSA = 2

// Key signs notes for one origin.
type Key struct {
	note.Verifier
	// Public is the key in the note format, as verifiers are given it.
	Public string
	// KMS is zero for a key in a file.
	KMS KMS

	// stored is the content of the key's file.
	stored []byte
	sign   func(ctx context.Context, message []byte) ([]byte, error)
}

// Generate makes an Ed25519 key. With no origin it names a new one after the key.
func Generate(origin string) (*Key, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	pem, err := cryptoutils.MarshalPrivateKeyToPEM(private)
	if err != nil {
		return nil, err
	}
	return parse(pem, origin)
}

func parse(stored []byte, origin string) (*Key, error) {
	if bytes.HasPrefix(stored, []byte("glassbox kms ")) {
		return parseKMS(stored, origin)
	}
	parsed, err := cryptoutils.UnmarshalPEMToPrivateKey(stored, cryptoutils.SkipPassword)
	if err != nil {
		return nil, err
	}
	private, ok := parsed.(ed25519.PrivateKey)
	if !ok {
		return nil, errors.New("it is not an Ed25519 key")
	}
	signer, err := signature.LoadED25519Signer(private)
	if err != nil {
		return nil, err
	}
	if origin == "" {
		digest := sha256.Sum256(private[ed25519.SeedSize:])
		origin = originOf(digest[:])
	}
	k := &Key{stored: stored}
	k.sign = func(_ context.Context, message []byte) ([]byte, error) {
		sig, err := signer.SignMessage(bytes.NewReader(message))
		if err != nil {
			return nil, err
		}
		return sig, k.check(message, sig)
	}
	return k, k.name(origin, private.Public())
}

func originOf(unique []byte) string { return "glassbox/" + hex.EncodeToString(unique[:12]) }

// randomOrigin is for a key that several logs could be given, which must not
// make them one log with several histories.
func randomOrigin() string {
	unique := make([]byte, 12)
	rand.Read(unique)
	return originOf(unique)
}

func (k *Key) name(origin string, public crypto.PublicKey) (err error) {
	if edwards, ok := public.(ed25519.PublicKey); ok {
		k.Public, err = note.NewEd25519VerifierKey(origin, edwards)
	} else if nist, ok := public.(*ecdsa.PublicKey); ok && nist.Curve == elliptic.P256() {
		var der []byte
		der, err = x509.MarshalPKIXPublicKey(nist)
		id := sha256.Sum256(der)
		k.Public = fmt.Sprintf("%s+%x+%s", origin, id[:4], base64.StdEncoding.EncodeToString(append([]byte{typeECDSA}, der...)))
	} else {
		err = errors.New("it is neither an Ed25519 nor an ECDSA P-256 key; make one of those")
	}
	if err == nil {
		k.Verifier, err = notes.NewVerifier(k.Public)
	}
	return err
}

// check is needed since a signer can return a bad signature with no error.
func (k *Key) check(message, sig []byte) error {
	if !k.Verify(message, sig) {
		return fmt.Errorf("its signature does not verify with the key %08x", k.KeyHash())
	}
	return nil
}

// Sign takes no context, since many sessions may depend on one signature. A KMS
// has callTimeout to answer.
func (k *Key) Sign(message []byte) ([]byte, error) { return k.sign(context.Background(), message) }

// Try signs a text that is no checkpoint and no statement.
func (k *Key) Try(ctx context.Context) error {
	_, err := k.sign(ctx, []byte(trialText))
	return err
}
