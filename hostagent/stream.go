//go:build linux

package hostagent

import (
	"crypto/sha256"
	"hash"
	"io"
	"sync"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// tally stands for bytes that pass through but stay out of the ledger. It may
// be read while a writer is blocked.
type tally struct {
	mu     sync.Mutex
	size   uint64
	digest hash.Hash
}

func newTally() *tally { return &tally{digest: sha256.New()} }

func (t *tally) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.size += uint64(len(data))
	return t.digest.Write(data)
}

func (t *tally) content() *glassboxv1.Content {
	t.mu.Lock()
	defer t.mu.Unlock()
	return &glassboxv1.Content{Size: t.size, Sha256: t.digest.Sum(nil)}
}

// outlet passes output to a caller's writer until that fails, and then calls
// broken once and drops the rest.
type outlet struct {
	to     io.Writer
	broken func()
}

func (o *outlet) Write(data []byte) (int, error) {
	if o.to != nil {
		if _, err := o.to.Write(data); err != nil {
			o.to = nil
			o.broken()
		}
	}
	return len(data), nil
}
