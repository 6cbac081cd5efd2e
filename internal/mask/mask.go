// Package mask replaces secret values, in the encodings that programs commonly
// give them, in whole texts, in streams and in events.
package mask

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/glassbox/glassbox/internal/settings"
)

// MinBytes is the shortest value that can be masked without masking much else.
const MinBytes = 8

// Set is what to mask. It never changes, and a nil one masks nothing.
type Set struct {
	literals []literal
	patterns []*regexp.Regexp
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

// With returns s with one more value. An empty replacement stands for as many
// asterisks as keep the text's length.
func (s *Set) With(value, replacement string) *Set {
	more := &Set{}
	if s != nil {
		more.literals, more.patterns = slices.Clone(s.literals), s.patterns
	}
	for _, form := range spellings(value) {
		more.literals = append(more.literals, literal{[]byte(form), []byte(cmp.Or(replacement, strings.Repeat("*", len(form))))})
	}
	return more
}

var upperEscape = regexp.MustCompile(`%[0-9A-F]{2}`)

func spellings(value string) []string {
	quoted, _ := json.Marshal(value) // a string always encodes
	query, hexed := url.QueryEscape(value), hex.EncodeToString([]byte(value))
	percent := strings.ReplaceAll(query, "+", "%20")
	forms := []string{
		value, strings.TrimSpace(value), string(quoted[1 : len(quoted)-1]), strings.Trim(strconv.Quote(value), `"`),
		// A host's name loses its case, and a terminal adds to each line's end.
		strings.ToLower(value), strings.ReplaceAll(value, "\n", "\r\n"),
		query, percent, strings.ReplaceAll(percent, "%2F", "/"), url.PathEscape(value), upperEscape.ReplaceAllStringFunc(percent, strings.ToLower),
		hexed, strings.ToUpper(hexed),
	}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for shift := range 3 {
			// Only the characters that no neighbouring byte has a share in.
			encoded := encoding.EncodeToString([]byte(strings.Repeat("\x00", shift) + value))
			core := encoded[(shift*8+5)/6 : (shift+len(value))*8/6]
			forms = append(forms, core, url.QueryEscape(core))
			forms = append(forms, pieces(core)...)
		}
	}
	forms = slices.DeleteFunc(forms, func(form string) bool { return len(form) < MinBytes })
	slices.Sort(forms)
	return slices.Compact(forms)
}

// pieces cuts the base64 of a long value as base64(1) and PEM wrap it.
func pieces(core string) (lines []string) {
	for _, width := range []int{64, 76} {
		for line := range slices.Chunk([]byte(core), width) {
			lines = append(lines, string(line))
		}
	}
	return lines
}

// span is a stretch of text to replace.
type span struct {
	start, end  int
	replacement []byte
}

// find returns the matches in order. Those that overlap are joined, so that no part of either shows.
func (s *Set) find(text []byte) (spans []span) {
	for _, l := range s.literals {
		for at := 0; ; {
			found := bytes.Index(text[at:], l.text)
			if found < 0 {
				break
			}
			at += found + len(l.text)
			spans = append(spans, span{at - len(l.text), at, l.replacement})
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
		if out = append(out, text[from:start]...); found.replacement[0] == '*' {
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
