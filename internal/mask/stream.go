package mask

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

const (
	// maxLine is how much of an unfinished line is kept for patterns.
	maxLine = 4096
	// eagerBytes of a value's start may pass where delay would be felt.
	eagerBytes = 3
	// maxHeld bounds a match that never ends, such as a value repeated over itself.
	maxHeld = 256 << 10
)

// Hold is what a Writer keeps back, in case a match goes on in the next write.
type Hold int

const (
	// HoldMatches keeps back only what may be the start of a match.
	HoldMatches Hold = iota
	// HoldLittle is for terminals: it keeps back no unfinished line, and no
	// start of a value under four bytes.
	HoldLittle
	// HoldWords keeps back the last word. Unlike those above, it does not show a
	// reader who can choose the text whether it ends in the start of a value.
	HoldWords
	// HoldAll shows no more, and keeps back as much as any match may need.
	HoldAll
)

// Writer masks a stream, however it is cut into writes.
type Writer struct {
	// To gets the masked stream.
	To io.Writer
	// Set is asked at each write, so it may grow.
	Set  func() *Set
	Hold Hold

	// text[:passed] has been written, and is kept for matches that began in it.
	text   []byte
	passed int
}

func (w *Writer) Write(data []byte) (int, error) {
	set := w.Set()
	if set == nil {
		return w.To.Write(data)
	}
	w.text = append(w.text, data...)
	return len(data), w.pass(set, false)
}

// Flush writes what was held back, at the end of a stream or message.
func (w *Writer) Flush() error {
	if len(w.text) == 0 {
		return nil
	}
	return w.pass(w.Set(), true)
}

func (w *Writer) pass(set *Set, last bool) error {
	keep, upTo := len(w.text), len(w.text)
	if !last {
		keep, upTo = w.unsettled(set)
	}
	spans := set.find(w.text)
	for _, found := range slices.Backward(spans) {
		// A match is written whole, and not while it could still grow.
		if found.start < upTo && upTo < found.end {
			if upTo = found.start; len(w.text)-upTo > maxHeld {
				upTo = found.end
			}
		}
	}
	upTo = max(upTo, w.passed)
	out := replace(nil, w.text, w.passed, upTo, spans)
	keep = min(keep, upTo)
	w.text, w.passed = append(w.text[:0], w.text[keep:]...), upTo-keep
	if len(out) == 0 {
		return nil
	}
	_, err := w.To.Write(out)
	return err
}

// unsettled returns from where text may be part of a later match, and from where it must wait.
func (w *Writer) unsettled(set *Set) (keep, wait int) {
	keep = max(0, len(w.text)-set.longest)
	switch w.Hold {
	case HoldAll:
		return keep, keep
	case HoldWords:
		breaks := "\r\n "
		if set.hasSpace {
			breaks = "\r\n"
		}
		return keep, keep + bytes.LastIndexAny(w.text[keep:], breaks) + 1
	}
	for keep < len(w.text) && !set.begins(w.text[keep:]) {
		keep++
	}
	wait = keep
	if w.Hold == HoldLittle && len(w.text)-keep <= eagerBytes {
		wait = len(w.text)
	}
	if len(set.patterns) > 0 {
		line := max(bytes.LastIndexAny(w.text, "\r\n")+1, len(w.text)-maxLine)
		if keep = min(keep, line); w.Hold != HoldLittle {
			wait = keep
		}
	}
	return keep, wait
}

// Reader masks what is read through it.
type Reader struct {
	from   io.Reader
	masked bytes.Buffer
	writer Writer
	err    error
}

// NewReader keeps back the last word, as HoldWords does.
func NewReader(from io.Reader, set *Set) *Reader {
	r := &Reader{from: from}
	r.writer = Writer{To: &r.masked, Set: func() *Set { return set }, Hold: HoldWords}
	return r
}

func (r *Reader) Read(into []byte) (int, error) {
	for r.masked.Len() == 0 && len(into) > 0 {
		if r.err != nil {
			return 0, r.err
		}
		var n int
		n, r.err = r.from.Read(into)
		_, _ = r.writer.Write(into[:n]) // a buffer takes all
		// After a break, what is held may be the start of a value.
		if errors.Is(r.err, io.EOF) {
			_ = r.writer.Flush()
		}
	}
	return r.masked.Read(into)
}
