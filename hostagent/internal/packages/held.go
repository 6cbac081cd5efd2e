//go:build linux

package packages

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"time"
)

const (
	// heldBytes of a body reach the guest only once all of it has been judged.
	heldBytes = 64 << 10
	// A body that is this small and this quick is judged before its response
	// begins, so that a refusal can say why.
	wholeBytes = 4 << 20
	wholeWait  = 5 * time.Second
	// wholeAtOnce bounds the memory of that.
	wholeAtOnce = 16
)

var errAbandoned = errors.New("the workload stopped reading")

// heldBody streams a body in constant memory, and keeps its end back.
type heldBody struct {
	from io.ReadCloser
	// see gets every byte, and can end the body with an error.
	see func([]byte) error
	// judge is called once, with nil if the body came whole. It has the last word.
	judge func(error) error

	mu     sync.Mutex
	buffer bytes.Buffer
	ended  bool
	err    error
	freed  func()
}

func (h *heldBody) fill() {
	h.buffer.Grow(2 * heldBytes)
	chunk := h.buffer.AvailableBuffer()[:2*heldBytes]
	n, err := h.from.Read(chunk)
	if refused := h.see(chunk[:n]); refused != nil {
		err = refused
	}
	if h.buffer.Write(chunk[:n]); errors.Is(err, io.EOF) {
		h.ended, h.err = true, h.judge(nil)
	} else if err != nil {
		h.ended, h.err = true, h.judge(err)
	}
}

// readAhead returns the verdict on a small body. It takes one of tokens until Close.
func (h *heldBody) readAhead(tokens chan struct{}) error {
	most := heldBytes
	select {
	case tokens <- struct{}{}:
		most, h.freed = wholeBytes, func() { <-tokens }
	default:
	}
	for began := time.Now(); !h.ended && h.buffer.Len() <= most && time.Since(began) < wholeWait; {
		h.fill()
	}
	if h.err != nil {
		h.Close()
	}
	return h.err
}

func (h *heldBody) Read(into []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for !h.ended && h.buffer.Len() <= heldBytes {
		h.fill()
	}
	if h.err != nil {
		return 0, h.err
	}
	if !h.ended {
		into = into[:min(len(into), h.buffer.Len()-heldBytes)]
	}
	return h.buffer.Read(into)
}

func (h *heldBody) Close() error {
	err := h.from.Close()
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.ended {
		h.ended, h.err = true, h.judge(errAbandoned)
	}
	if h.freed != nil {
		h.freed()
		h.freed = nil
	}
	return err
}
