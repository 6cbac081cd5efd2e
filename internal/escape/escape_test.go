package escape

import (
	"bytes"
	"math/rand/v2"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestHostileBytesBecomeVisible(t *testing.T) {
	for _, c := range []struct{ in, text, word string }{
		{"", "", "''"},
		{"/tmp/données.csv", "/tmp/données.csv", "/tmp/données.csv"},
		{"a b 🙂", "a b 🙂", "'a b 🙂'"},
		{"it's", "it's", `"it's"`},
		{"it's $5", "it's $5", `$'it\'s $5'`},
		{`a\nb`, `a\\nb`, `'a\nb'`},
		{"a\nb\r\t", `a\nb\r\t`, `$'a\nb\r\t'`},
		{"\x1b[2J\x7f", `\x1b[2J\x7f`, `$'\x1b[2J\x7f'`},
		{"\x9b\u009b", `\x9b\u009b`, `$'\x9b\u009b'`},
		{"\u202etxt.exe", `\u202etxt.exe`, `$'\u202etxt.exe'`},
		{"a\u3164\u00a0\u2028", `a\u3164\u00a0\u2028`, `$'a\u3164\u00a0\u2028'`},
		{"\U000e0041", `\U000e0041`, `$'\U000e0041'`},
		{"\xff\ufffd", "\\xff\ufffd", "$'\\xff\ufffd'"},
	} {
		if got := Text([]byte(c.in)); got != c.text {
			t.Errorf("Text(%q) = %s, want %s", c.in, got, c.text)
		}
		if got := Word([]byte(c.in)); got != c.word {
			t.Errorf("Word(%q) = %s, want %s", c.in, got, c.word)
		}
	}
}

func TestLineDoesNotEscapeTwice(t *testing.T) {
	if got, want := Line("open C:\\a\\x1b: no\nway"), `open C:\a\x1b: no\nway`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBashReadsArgvBack(t *testing.T) {
	pieces := []string{"a", "f", "0", " ", "'", `"`, `\`, "$", "`", "!", "*", "~", "#", "{", ",", "}", ";", "\n", "\x1b", "\xff", "é", "\u202e", "\U000e0041"}
	random := rand.New(rand.NewPCG(1, 2))
	argv := make([][]byte, 2000)
	for i := range argv {
		for range random.IntN(6) {
			argv[i] = append(argv[i], pieces[random.IntN(len(pieces))]...)
		}
	}
	bash := exec.CommandContext(t.Context(), "bash")
	bash.Env = []string{"LC_ALL=C.UTF-8"}
	bash.Dir = t.TempDir()
	bash.Stdin = strings.NewReader(`printf '%s\0' ` + Argv(argv))
	out, err := bash.Output()
	if err != nil {
		t.Fatal(err)
	}
	if want := append(bytes.Join(argv, []byte{0}), 0); !bytes.Equal(out, want) {
		t.Errorf("bash read other arguments:\n got %q\nwant %q", out, want)
	}
}

func FuzzTextIsSafeAndReversible(f *testing.F) {
	f.Add([]byte("a\"\\\n\x1b\xff\u202e"))
	f.Fuzz(func(t *testing.T, in []byte) {
		for _, out := range []string{Text(in), Word(in), Line(string(in))} {
			if !utf8.ValidString(out) || strings.ContainsFunc(out, Hidden) {
				t.Errorf("%q is shown as %q", in, out)
			}
		}
		back, err := strconv.Unquote(`"` + strings.ReplaceAll(Text(in), `"`, `\"`) + `"`)
		if err != nil || back != string(in) {
			t.Errorf("%q reads back as %q, %v", in, back, err)
		}
	})
}
