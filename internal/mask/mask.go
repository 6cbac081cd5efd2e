// Package mask replaces secret values, in the encodings that programs commonly
// give them, in whole texts, in streams and in events.
package mask

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/glassbox/glassbox/internal/settings"
)

// MinBytes is the shortest value that can be masked without masking much else.
const MinBytes = 8

// Set is what to mask. It never changes, and a nil one masks nothing.
type Set struct {
	patterns []*regexp.Regexp
	// literals are found by their first bytes, so that many cost no more than one.
	literals map[[MinBytes]byte][]literal
	// pairs has a bit for the first two bytes of each, and starts their shorter beginnings.
	pairs    [1 << 16 / 64]uint64
	starts   map[string]bool
	longest  int
	hasSpace bool
}

type literal struct{ text, replacement []byte }

var patternReplacement = []byte("[masked]")

// Patterns returns a set of regular expressions, each of which matches within a line.
func Patterns(patterns []string) (*Set, error) {
	if len(patterns) == 0 {
		return nil, nil
	}
	s := &Set{}
	for i, text := range patterns {
		pattern, err := regexp.Compile("(?m)" + text)
		if err == nil && pattern.MatchString("") {
			err = errors.New("the pattern matches empty text; use + in place of *")
		}
		if err != nil {
			return nil, settings.At(err, "mask", strconv.Itoa(i))
		}
		s.patterns = append(s.patterns, pattern)
	}
	return s, nil
}

// With returns s with one more value, in all its spellings. An empty
// replacement stands for as many asterisks as keep the text's length.
func (s *Set) With(value, replacement string) *Set { return s.with(spellings(value), replacement) }

// WithExactly is With for one spelling.
func (s *Set) WithExactly(text, replacement string) *Set { return s.with([]string{text}, replacement) }

func (s *Set) with(forms []string, replacement string) *Set {
	more := &Set{literals: map[[MinBytes]byte][]literal{}, starts: map[string]bool{}}
	if s != nil {
		more.patterns, more.pairs, more.longest, more.hasSpace = s.patterns, s.pairs, s.longest, s.hasSpace
		maps.Copy(more.literals, s.literals)
		maps.Copy(more.starts, s.starts)
	}
	for _, form := range forms {
		if len(form) < MinBytes {
			continue
		}
		text := []byte(form)
		key, pair := [MinBytes]byte(text), binary.BigEndian.Uint16(text)
		more.literals[key] = append(slices.Clip(more.literals[key]), literal{text, []byte(replacement)})
		more.pairs[pair/64] |= 1 << (pair % 64)
		more.longest, more.hasSpace = max(more.longest, len(form)), more.hasSpace || bytes.ContainsRune(text, ' ')
		for size := 1; size < MinBytes; size++ {
			more.starts[form[:size]] = true
		}
	}
	return more
}

// candidates are the literals that text, of at least MinBytes, may begin with.
func (s *Set) candidates(text []byte) []literal {
	if pair := binary.BigEndian.Uint16(text); s.pairs[pair/64]&(1<<(pair%64)) == 0 {
		return nil
	}
	return s.literals[[MinBytes]byte(text)]
}

// begins reports whether text is the start of a literal, and not all of it.
func (s *Set) begins(text []byte) bool {
	if len(text) < MinBytes {
		return s.starts[string(text)]
	}
	return slices.ContainsFunc(s.candidates(text), func(l literal) bool { return len(l.text) > len(text) && bytes.HasPrefix(l.text, text) })
}

// span is a stretch of text to replace.
type span struct {
	start, end  int
	replacement []byte
}

// find returns the matches in order. Those that overlap are joined, so that no part of either shows.
func (s *Set) find(text []byte) (spans []span) {
	for at := 0; s.longest > 0 && at+MinBytes <= len(text); at++ {
		for _, l := range s.candidates(text[at:]) {
			if bytes.HasPrefix(text[at:], l.text) {
				spans = append(spans, span{at, at + len(l.text), l.replacement})
			}
		}
	}
	for _, pattern := range s.patterns {
		for _, found := range pattern.FindAllIndex(text, -1) {
			if found[1] > found[0] {
				spans = append(spans, span{found[0], found[1], patternReplacement})
			}
		}
	}
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	joined := spans[:0]
	for _, next := range spans {
		if last := len(joined) - 1; last >= 0 && next.start < joined[last].end {
			joined[last].end = max(joined[last].end, next.end)
		} else {
			joined = append(joined, next)
		}
	}
	return joined
}

// replace appends text[from:to], masked, to out.
func replace(out, text []byte, from, to int, spans []span) []byte {
	for _, found := range spans {
		start, end := max(from, found.start), min(to, found.end)
		if start >= end {
			continue
		}
		if out = append(out, text[from:start]...); len(found.replacement) == 0 {
			out = append(out, bytes.Repeat([]byte("*"), end-start)...)
		} else {
			out = append(out, found.replacement...)
		}
		from = end
	}
	return append(out, text[from:to]...)
}

// Bytes returns text masked, and whether that changed it. It never writes to text.
func (s *Set) Bytes(text []byte) ([]byte, bool) {
	if s == nil {
		return text, false
	}
	spans := s.find(text)
	if len(spans) == 0 {
		return text, false
	}
	return replace(nil, text, 0, len(text), spans), true
}

// String is Bytes for a string.
func (s *Set) String(text string) string {
	masked, _ := s.Bytes([]byte(text))
	return string(masked)
}
