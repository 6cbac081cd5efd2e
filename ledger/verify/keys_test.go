package verify

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io/fs"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"
)

func newKey(t testing.TB) (private, public string) {
	private, public, err := note.GenerateKey(rand.Reader, "host.example/log")
	if err != nil {
		t.Fatal(err)
	}
	return private, public
}

func TestKeyFilesWorkAsPeopleSaveThem(t *testing.T) {
	_, a := newKey(t)
	_, b := newKey(t)
	utf16 := "\xff\xfe" + strings.Join(strings.Split(a+"\r\n"+b+"\r\n", ""), "\x00") + "\x00"
	for _, file := range []string{
		a + "\n" + b, "\uFEFF" + a + "\r\n\r\n" + b + "\r\n", a + "\r" + b, utf16,
		"# our hosts\n  " + a + "\t# old\n" + b + " \n" + a, "glassbox keys 1\n" + a + "\n" + b + "\n",
	} {
		if keys, err := ParseKeys([]byte(file)); err != nil || len(keys) != 2 || keys[0].String() != a || keys[1].String() != b {
			t.Errorf("%q: %v, %v", file, keys, err)
		}
	}
}

func TestWrongKeyFilesAreExplainedWithoutBeingQuoted(t *testing.T) {
	private, public := newKey(t)
	for file, want := range map[string]string{
		"":                                     "no key",
		private:                                "private key",
		"-----BEGIN PRIVATE KEY-----\nhunter2": "private key",
		"-----BEGIN PUBLIC KEY-----\nAAAA":     "PEM",
		"PK\x03\x04":                           "zip",
		"\nhunter2":                            "line 2 is not a key",
		public[:len(public)-4]:                 "cut short",
		"w+00000000+BAAA":                      "witness",
		strings.Repeat("#", 2<<20):             "too large",
	} {
		_, err := ParseKeys([]byte(file))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "glassbox pubkey") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: %v", file, err)
		}
	}
}

type unreadable struct{}

func (unreadable) ReadAt([]byte, int64) (int, error) { return 0, fs.ErrPermission }

func TestNoVerdictIsAnErrorAndNeverIntact(t *testing.T) {
	_, public := newKey(t)
	keys, _ := ParseKeys([]byte(public))
	if r, err := Bundle(unreadable{}, 1000, Options{Keys: keys}); !errors.Is(err, fs.ErrPermission) || r.Verdict == Intact {
		t.Errorf("unreadable file: %v, %v", r.Verdict, err)
	}
	if r, err := Bundle(bytes.NewReader(nil), 0, Options{}); err == nil || r.Verdict == Intact {
		t.Errorf("no keys: %v, %v", r.Verdict, err)
	}
}

func FuzzParseKeys(f *testing.F) {
	_, public := newKey(f)
	f.Add([]byte("# comment\r\n" + public))
	f.Fuzz(func(t *testing.T, file []byte) {
		keys, _ := ParseKeys(file)
		for _, k := range keys {
			if again, err := ParseKeys([]byte(k.String())); err != nil || again[0].String() != k.String() {
				t.Fatalf("%q does not read back: %v", k, err)
			}
		}
	})
}
