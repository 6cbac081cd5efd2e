package keyring

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sigstore/sigstore/pkg/signature/kms"
	"github.com/sigstore/sigstore/pkg/signature/options"
)

// ErrKMS means that the KMS gave no good signature. It may later.
var ErrKMS = errors.New("cannot sign with the KMS key")

const (
	callTimeout = 5 * time.Second
	// maxAbandoned bounds the calls that were given up on and have not returned.
	maxAbandoned = 32
	trialText    = "glassbox key check 1\n"
	kmsFormat    = "glassbox kms 1\nuri=%q\nversion=%q\npublic=%s\n"
)

var (
	// The scheme becomes part of a program's name, so it must hold no path.
	kmsURI       = regexp.MustCompile(`^([a-zA-Z0-9][\w.-]{0,63})://[[:print:]]{1,1000}$`)
	vaultVersion = regexp.MustCompile(`^vault:v(\d+):$`)
)

// KMS names a key as sigstore does. Version is empty if the URI says it all.
type KMS struct{ URI, Version string }

func (m KMS) String() string {
	if m.Version == "" {
		return m.URI
	}
	return m.URI + ", version " + m.Version
}

// remote calls one key of a KMS.
type remote struct {
	KMS
	hash crypto.Hash
	// client is dropped after a failure, so that a renewed token is read.
	client    atomic.Pointer[kms.SignerVerifier]
	abandoned atomic.Int32
}

// Connect returns a KMS's key, pinned to the version that it has just signed
// with. With no origin it names a new one.
func Connect(ctx context.Context, at KMS, origin string) (*Key, error) {
	if !kmsURI.MatchString(at.URI) {
		return nil, fmt.Errorf("%.100q is not a KMS key's URI, such as hashivault://NAME", at.URI)
	}
	k, err := connect(ctx, at, origin)
	if _, missing := errors.AsType[*kms.ProviderNotFoundError](err); missing {
		err = fmt.Errorf("there is no program sigstore-kms-%s on PATH; install that plug-in", kmsURI.FindStringSubmatch(at.URI)[1])
	}
	if err != nil {
		return nil, fmt.Errorf("%w %s: %w", ErrKMS, at, err)
	}
	return k, nil
}

func connect(ctx context.Context, at KMS, origin string) (*Key, error) {
	public, err := call(ctx, &remote{KMS: at, hash: crypto.SHA256}, func(ctx context.Context, client kms.SignerVerifier) (crypto.PublicKey, error) {
		return client.PublicKey(options.WithContext(ctx), options.WithKeyVersion(at.Version))
	})
	if err != nil {
		return nil, err
	}
	k, r, err := remoteKey(at, public, origin)
	if err != nil {
		return nil, err
	}
	signed, err := r.sign(ctx, k, []byte(trialText))
	if err != nil {
		return nil, err
	}
	if version := vaultVersion.FindStringSubmatch(signed.version); version != nil {
		at.Version = version[1]
	}
	k, _, err = remoteKey(at, public, k.Name())
	return k, err
}

func parseKMS(stored []byte, origin string) (*Key, error) {
	var at KMS
	var encoded string
	_, err := fmt.Sscanf(string(stored), kmsFormat, &at.URI, &at.Version, &encoded)
	der, _ := base64.StdEncoding.DecodeString(encoded) // What is damaged does not parse below.
	public, notKey := x509.ParsePKIXPublicKey(der)
	if err != nil || notKey != nil || !kmsURI.MatchString(at.URI) {
		return nil, errors.New("it is damaged, or from a newer release")
	}
	k, _, err := remoteKey(at, public, origin)
	return k, err
}

// remoteKey does not call the KMS.
func remoteKey(at KMS, public crypto.PublicKey, origin string) (*Key, *remote, error) {
	if origin == "" {
		origin = randomOrigin()
	}
	k, r := &Key{KMS: at}, &remote{KMS: at, hash: crypto.SHA256}
	if err := k.name(origin, public); err != nil {
		return nil, nil, err
	}
	if _, whole := public.(ed25519.PublicKey); whole {
		r.hash = 0 // Given a hash, Vault signs the digest as if it were the message.
	}
	k.sign = func(ctx context.Context, message []byte) ([]byte, error) {
		signed, err := r.sign(ctx, k, message)
		if err != nil && !errors.Is(err, errNoAnswer) {
			signed, err = r.sign(ctx, k, message) // The connection or the token may have been stale.
		}
		if err != nil {
			return nil, fmt.Errorf("%w %s: %w", ErrKMS, at, err)
		}
		return signed.signature, nil
	}
	der, err := x509.MarshalPKIXPublicKey(public)
	k.stored = fmt.Appendf(nil, kmsFormat, at.URI, at.Version, base64.StdEncoding.EncodeToString(der))
	return k, r, err
}

type signed struct {
	signature []byte
	version   string
}

func (r *remote) sign(ctx context.Context, k *Key, message []byte) (signed, error) {
	return call(ctx, r, func(ctx context.Context, client kms.SignerVerifier) (s signed, err error) {
		s.signature, err = client.SignMessage(bytes.NewReader(message), options.WithContext(ctx),
			options.WithKeyVersion(r.Version), options.ReturnKeyVersionUsed(&s.version))
		if err == nil {
			err = k.check(message, s.signature)
		}
		return s, err
	})
}

var errNoAnswer = fmt.Errorf("no answer within %v", callTimeout)

// call gives up after callTimeout. It cannot wait for its goroutine: sigstore's
// Vault client takes no context, and returns only when its connection ends.
func call[T any](ctx context.Context, r *remote, use func(context.Context, kms.SignerVerifier) (T, error)) (none T, _ error) {
	if r.abandoned.Load() >= maxAbandoned {
		return none, errNoAnswer
	}
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, errNoAnswer)
	defer cancel()
	var value T
	done := make(chan error, 1)
	go func() {
		defer func() {
			// sigstore's clients dereference answers that they have not checked.
			if recover() != nil {
				done <- errors.New("its answer is incomplete")
			}
		}()
		client, err := r.connect(ctx)
		if err == nil {
			value, err = use(ctx, client)
		}
		done <- err
	}()
	var err error
	select {
	case err = <-done:
		if err == nil {
			return value, nil
		}
	case <-ctx.Done():
		r.abandoned.Add(1)
		go func() {
			<-done //nolint:errcheck // it comes too late to matter
			r.abandoned.Add(-1)
		}()
	}
	r.client.Store(nil)
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}
	return none, oneLine{err}
}

func (r *remote) connect(ctx context.Context) (kms.SignerVerifier, error) {
	if client := r.client.Load(); client != nil {
		return *client, nil
	}
	// A plug-in would be given this call's deadline on every later one.
	client, err := kms.Get(context.WithoutCancel(ctx), r.URI, r.hash, options.WithKeyVersion(r.Version))
	if err == nil {
		r.client.Store(&client)
	}
	return client, err
}

// oneLine is a KMS's error, which may run to a page.
type oneLine struct{ error }

func (e oneLine) Error() string {
	return fmt.Sprintf("%.400s", strings.Join(strings.Fields(e.error.Error()), " "))
}

func (e oneLine) Unwrap() error { return e.error }
