package policytext

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/glassbox/glassbox/internal/escape"
)

func FuzzTextStaysText(f *testing.F) {
	for _, seed := range []string{
		"a.example", "1.10", "null", "0x1f", "2026-01-01", "*.a", "a:", "a: b", "a #b", "a]", "a,b", "\n  internet: true", "\x1b[2J", "\u2028\u0085\u202e", `"\`, "",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return // a policy holds none
		}
		word := Text(text)
		line := "- {a: [" + word + "]}  " + Comment(text)
		var read []map[string][]any
		if err := yaml.Unmarshal([]byte(line), &read); err != nil || len(read) != 1 || len(read[0]) != 1 || !slices.Equal(read[0]["a"], []any{text}) {
			t.Errorf("%q reads as %q, %v", line, read, err)
		}
		if strings.ContainsFunc(line, escape.Hidden) {
			t.Errorf("%q has a hidden character", line)
		}
	})
}

func TestOpeningIsSmallAndNeverMetadata(t *testing.T) {
	for given, want := range map[string]string{
		"203.0.113.9":                          "",
		"169.254.169.254 fd00:ec2::254":        "",
		"10.0.0.5 ::ffff:10.0.0.5 203.0.113.9": "10.0.0.5",
		"10.0.1.9 10.0.0.5":                    "10.0.0.0/23",
		"::1 192.168.0.1 127.0.0.1":            "127.0.0.1 192.168.0.1 ::1",
	} {
		var addresses []netip.Addr
		for text := range strings.FieldsSeq(given) {
			addresses = append(addresses, netip.MustParseAddr(text))
		}
		if got := strings.Join(Opening(addresses, nil), " "); got != want {
			t.Errorf("%s: got %q, want %q", given, got, want)
		}
	}
}
