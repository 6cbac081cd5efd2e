package verify

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/text/encoding/unicode"
)

func witnessKey(name string) string {
	_, public, _ := note.GenerateKey(rand.Reader, name)
	return public
}

// threeWitnesses are the lines for a, b and c.
func threeWitnesses() string {
	return fmt.Sprintf("witness a %s https://a.example\nwitness b %s\nwitness c %s\n", witnessKey("a.example"), witnessKey("b.example"), witnessKey("c.example"))
}

const nestedQuorum = "group others any b c # either\ngroup both all a others\nquorum both\n"

// quorums lists the subsets of a, b and c that satisfy a policy.
func quorums(p *Witnesses) (met string) {
	for _, signers := range []string{"-", "a", "b", "c", "ab", "ac", "bc", "abc"} {
		if p.Met(func(w Witness) bool { return strings.Contains(signers, w.Name) }) {
			met += " " + signers
		}
	}
	return strings.TrimSpace(met)
}

func TestPoliciesMeanTheSameHoweverTheyAreSaved(t *testing.T) {
	for rule, want := range map[string]string{
		nestedQuorum:                    "ab ac abc",
		"GROUP two 2 a b c\nQuorum two": "ab ac bc abc",
		"quorum b\n":                    "b ab bc abc",
		"quorum none\n":                 "- a b c ab ac bc abc",
	} {
		text := threeWitnesses() + rule
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		for _, saved := range []string{text, wide, "\ufeff" + strings.ReplaceAll(text, "\n", " \r\n\r\n"), strings.ReplaceAll(text, " ", "\t\u00a0")} {
			if p, err := ParseWitnesses([]byte(saved)); err != nil {
				t.Errorf("%q: %v", saved, err)
			} else if got := quorums(p); got != want {
				t.Errorf("%q is met by %s, want %s", saved, got, want)
			}
		}
	}
}

func TestAPolicyThatCouldMisleadIsRefused(t *testing.T) {
	lines := threeWitnesses()
	key := strings.Fields(lines)[2]
	for rest, said := range map[string]string{
		"":                                       "no quorum",
		"quorum d":                               "no witness or group",
		"quorum a\nquorum none":                  "line 5: write `quorum NAME` once",
		"quorum a b":                             "name a group",
		"group g 2 a a":                          "count twice",
		"group g any a\ngroup h 2 a g":           "count twice",
		"witness d " + key:                       "key of a again",
		"witness d " + key[:len(key)-4]:          "cut short",
		"witness d x++":                          "cut short",
		"witness none " + witnessKey("n"):        "is taken",
		"group a any b":                          "is taken",
		"group g 0 a b":                          "1 to 2",
		"group g 3 a b":                          "1 to 2",
		"group g any g":                          "earlier line",
		"witnes d " + key:                        "line 4: it begins with",
		"witness d PRIVATE+KEY+d+00000000+AAAA=": "private key",
	} {
		if _, err := ParseWitnesses([]byte(lines + rest)); err == nil || !strings.Contains(err.Error(), said) {
			t.Errorf("%q: got %v, want %q", rest, err, said)
		}
	}
}

func FuzzParseWitnesses(f *testing.F) {
	f.Add([]byte(threeWitnesses() + nestedQuorum))
	f.Add([]byte("log a+b+c\nwitness a a+00000000+BA==\nquorum none"))
	f.Fuzz(func(t *testing.T, file []byte) {
		p, err := ParseWitnesses(file)
		if err != nil {
			return
		}
		if !p.Met(func(Witness) bool { return true }) || p.quorum != nil && p.Met(func(Witness) bool { return false }) {
			t.Error("its quorum cannot be met, or is met by nobody")
		}
	})
}
