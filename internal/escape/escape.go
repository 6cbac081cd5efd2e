// Package escape is the one home for showing hostile bytes as text.
//
// Whatever goes in, what comes out is one line of valid UTF-8 with no control
// character, terminal escape, bidirectional override or invisible character.
package escape

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Text shows b with backslash escapes for whatever is not visible. Different
// inputs give different results, so a backslash is doubled.
func Text(b []byte) string {
	return escaped(b, `\`)
}

// Line is Text for a message whose parts may be escaped already, such as an
// error: it leaves backslashes alone, and so is safe but not reversible.
func Line(s string) string {
	return escaped([]byte(s), "")
}

// Word quotes b as one word that bash reads back as the same bytes. It suits a
// path inside a sentence, where a name must not pass for the words around it.
func Word(b []byte) string {
	switch {
	case len(b) > 0 && !bytes.ContainsFunc(b, needsQuotes):
		return string(b)
	case !utf8.Valid(b) || bytes.ContainsFunc(b, Hidden):
	case !bytes.ContainsRune(b, '\''):
		return "'" + string(b) + "'"
	case !bytes.ContainsAny(b, "\"$`\\!"):
		return `"` + string(b) + `"`
	}
	return "$'" + escaped(b, `\'`) + "'"
}

// Argv shows a command line, each argument as a Word.
func Argv(argv [][]byte) string {
	words := make([]string, len(argv))
	for i, arg := range argv {
		words[i] = Word(arg)
	}
	return strings.Join(words, " ")
}

// Hidden reports whether r would not show as itself on a terminal.
func Hidden(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	const brailleBlank = 0x2800
	return !unicode.IsPrint(r) || r == brailleBlank ||
		unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

func needsQuotes(r rune) bool {
	if r >= utf8.RuneSelf {
		return !unicode.IsLetter(r) || Hidden(r)
	}
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-+=:,@%", r)
}

// escaped also puts a backslash before each character of special.
func escaped(b []byte, special string) string {
	var out strings.Builder
	out.Grow(len(b))
	for len(b) > 0 {
		r, size := utf8.DecodeRune(b)
		switch {
		case r == '\n':
			out.WriteString(`\n`)
		case r == '\r':
			out.WriteString(`\r`)
		case r == '\t':
			out.WriteString(`\t`)
		case size == 1 && (r == utf8.RuneError || Hidden(r)):
			fmt.Fprintf(&out, `\x%02x`, b[0])
		case Hidden(r) && r <= 0xffff:
			fmt.Fprintf(&out, `\u%04x`, r)
		case Hidden(r):
			fmt.Fprintf(&out, `\U%08x`, r)
		case strings.ContainsRune(special, r):
			out.WriteByte('\\')
			out.WriteRune(r)
		default:
			out.WriteRune(r)
		}
		b = b[size:]
	}
	return out.String()
}
