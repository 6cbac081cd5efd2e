package ledger

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/kms"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger/verify"
)

// memoryKMS is an ECDSA key behind sigstore's interface, which a test can break.
type memoryKMS struct {
	kms.SignerVerifier
	key         *signature.ECDSASignerVerifier
	source      KeySource
	down, wrong atomic.Bool
	refused     atomic.Int64
}

var memoryKeys sync.Map

func init() {
	kms.AddProvider("memory://", func(_ context.Context, uri string, _ crypto.Hash, _ ...signature.RPCOption) (kms.SignerVerifier, error) {
		m, _ := memoryKeys.Load(uri)
		return m.(*memoryKMS), nil
	})
}

func newKMS(t *testing.T) *memoryKMS {
	key, _, err := signature.NewDefaultECDSASignerVerifier()
	check(t, err)
	m := &memoryKMS{key: key, source: KeySource{KMS: fmt.Sprintf("memory://%p", key)}}
	memoryKeys.Store(m.source.KMS, m)
	return m
}

func (m *memoryKMS) PublicKey(...signature.PublicKeyOption) (crypto.PublicKey, error) {
	return m.key.PublicKey()
}

func (m *memoryKMS) SignMessage(message io.Reader, _ ...signature.SignOption) ([]byte, error) {
	if m.down.Load() {
		m.refused.Add(1)
		return nil, errors.New("sealed")
	}
	if m.wrong.Load() {
		message = strings.NewReader("something else")
	}
	return m.key.SignMessage(message)
}

// rotateIn is RotateKey on a pretend machine.
func rotateIn(t *testing.T, root string, disk durable.Disk, asked Rotation) (done verify.Rotation, _ error) {
	err := must(at(filepath.Join(root, "data"), disk)).withKeys(t.Context(), filepath.Join(root, "guard"), func(l *Ledger) (err error) {
		if disk.Before != nil {
			l.logger.cancel() // Steps are numbered, so no timer may reorder them.
		}
		done, err = l.rotate(t.Context(), asked)
		return err
	})
	return done, err
}

func only(keys ...string) verify.Options {
	return verify.Options{Keys: must(verify.ParseKeys([]byte(strings.Join(keys, "\n"))))}
}

// recordedRotations returns the statements in the host's stream.
func recordedRotations(l *Ledger) (statements []string) {
	host, err := l.HostStream()
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	for _, e := range must(readAll(l, host, 0)) {
		if r := decoded(e).GetKeyRotation(); r != nil {
			statements = append(statements, r.GetStatement())
		}
	}
	return statements
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("want an error with %q, got %v", text, err)
	}
}
