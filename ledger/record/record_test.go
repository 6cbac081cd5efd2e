package record

import (
	"reflect"
	"strings"
	"testing"
)

var sample = Receipt{Stream: StreamID{0xab}, Seal: []byte("seal"), Index: 7, Proof: []Hash{{1}, {2}}, Checkpoint: []byte("a\nb\n")}

func TestIDsReadBackAsPeoplePasteThem(t *testing.T) {
	id := NewStreamID()
	if got, err := ParseStreamID(" " + strings.ToUpper(id.String()) + "\r\n"); got != id || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	for _, bad := range []string{"", "last", id.String()[2:], id.String() + "00", "../" + id.String()[3:]} {
		if _, err := ParseStreamID(bad); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

func TestReceiptsReadBackAsPeopleSaveThem(t *testing.T) {
	text := sample.String()
	for _, saved := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", " \r\n"), strings.ReplaceAll(text, "\n", " ")} {
		if got, err := ParseReceipt([]byte(saved)); err != nil || !reflect.DeepEqual(got, sample) {
			t.Errorf("%q: %+v, %v", saved, got, err)
		}
	}
	for _, bad := range []string{"", "hello", text[:len(text)-2], text + "x", strings.Replace(text, "index=7", "index=-7", 1)} {
		if _, err := ParseReceipt([]byte(bad)); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

func FuzzParseReceipt(f *testing.F) {
	f.Add([]byte(sample.String()))
	f.Fuzz(func(t *testing.T, text []byte) {
		if r, err := ParseReceipt(text); err == nil {
			if again, err := ParseReceipt([]byte(r.String())); err != nil || !reflect.DeepEqual(again, r) {
				t.Fatalf("%q does not read back: %v", r, err)
			}
		}
	})
}
