package export

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func stored(t *testing.T, kind string, detail *glassboxv1.Detail) record.Event {
	encoded, err := proto.Marshal(detail)
	if err != nil {
		t.Fatal(err)
	}
	header := record.Header{Seq: 7, Time: time.Unix(1, 20), Kind: kind, Source: "api", Outcome: "success"}
	return record.Event{Header: header, Hash: record.Hash{0xab}, Detail: encoded}
}

// write formats the events, and then meets damage if that is not nil.
func write(t *testing.T, name string, options Options, damage error, events ...record.Event) string {
	format, err := ParseFormat(name)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err = format.Write(&out, func(yield func(record.Event, error) bool) {
		for _, e := range events {
			yield(e, nil)
		}
		if damage != nil {
			yield(record.Event{}, damage)
		}
	}, options)
	if !errors.Is(err, damage) {
		t.Fatalf("got the error %v, want %v", err, damage)
	}
	return out.String()
}

func TestJSONSpellsAnEventForJq(t *testing.T) {
	got := write(t, "json", Options{}, nil, stored(t, "command.end", &glassboxv1.Detail{
		GuestTimeUnixNano: 1<<62 + 1,
		Body: &glassboxv1.Detail_CommandEnd{CommandEnd: &glassboxv1.CommandEnd{
			Command: 1, Reason: "exited", Duration: durationpb.New(1500 * time.Millisecond),
			Stdout: &glassboxv1.Content{Size: 3, Sha256: []byte("AB")},
		}},
	}))
	want := `{"seq":7,"time":"1970-01-01T00:00:01.000000020Z","kind":"command.end","source":"api","outcome":"success",` +
		`"session":"` + strings.Repeat("0", 32) + `","hash":"ab` + strings.Repeat("0", 62) + `","detail_state":"present",` +
		`"detail":{"guest_time_unix_nano":4611686018427387905,"masked":false,"command_end":{"command":1,"reason":"exited","exit_code":0,` +
		`"signal":0,"duration":1.5,"stdout":{"size":3,"sha256":"4142"},"message":"","limits_hit":[],"output_partial":false,"denials":[]}}}` + "\n"
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func FuzzJSONKeepsEveryByteOfAnArgument(f *testing.F) {
	for _, seed := range []string{"", "é🙂", "a\"\\\n\x1b[2J\x7f\u202e\U000e0041", "\xff", "\ufffd", `{"base64":"/w=="}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, arg []byte) {
		exec := &glassboxv1.Detail{Body: &glassboxv1.Detail_Exec{Exec: &glassboxv1.Exec{Argv: [][]byte{arg}}}}
		line := strings.TrimSuffix(write(t, "json", Options{}, nil, stored(t, "process.exec", exec)), "\n")
		var parsed struct {
			Detail struct {
				Exec struct{ Argv [1]json.RawMessage }
			}
		}
		if err := json.Unmarshal([]byte(line), &parsed); err != nil || strings.ContainsFunc(line, escape.Hidden) {
			t.Fatalf("%q: %v", line, err)
		}
		var text string
		var binary struct{ Base64 []byte }
		if raw := parsed.Detail.Exec.Argv[0]; json.Unmarshal(raw, &text) != nil && json.Unmarshal(raw, &binary) == nil {
			text = string(binary.Base64)
		}
		if text != string(arg) {
			t.Errorf("%q came back as %q", arg, text)
		}
	})
}

func TestJSONDropsNothingThatItDoesNotUnderstand(t *testing.T) {
	for want, e := range map[string]record.Event{
		`"detail_state":"withheld"}`:                              {State: record.Withheld},
		`"detail_state":"erased","ref":"01ff"}`:                   {State: record.Erased, Header: record.Header{Ref: "\x01\xff"}},
		`"detail_state":"undecodable","detail":{"base64":"/w=="}`: {Detail: []byte{0xff}},
		`"unknown_fields":{"base64":"+AcB"}`:                      {Detail: []byte{0xf8, 0x07, 0x01}},
	} {
		if got := write(t, "json", Options{}, nil, e); !strings.Contains(got, want) || !json.Valid([]byte(got)) {
			t.Errorf("no %s in %s", want, got)
		}
	}
}

func TestKindsMatchWholeOrByPart(t *testing.T) {
	all := []string{"file.read", "file.write", "file.later", "process.exec", "process.exit", "vm.exit", "gap", "vmm.exec", "disk.change", "erasure"}
	for names, want := range map[string]string{
		"file":          "file.read file.write file.later",
		"file.*":        "file.read file.write file.later",
		"exec, GAP":     "process.exec gap",
		"exit":          "process.exit vm.exit",
		"process.exit":  "process.exit",
		"vmm,erasure":   "vmm.exec erasure",
		"vmm.exec,disk": "vmm.exec disk.change",
		"fil":           "refused",
		"file.exec,gap": "refused",
		"":              "refused",
	} {
		got := "refused"
		if kinds, err := ParseKinds(strings.Split(names, ",")); err == nil {
			got = strings.Join(slices.DeleteFunc(slices.Clone(all), func(kind string) bool { return !kinds.Match(kind) }), " ")
		}
		if got != want {
			t.Errorf("%q picks %s, want %s", names, got, want)
		}
	}
}

func TestADamagedRecordIsShownUpToTheDamageAndNotSummedUp(t *testing.T) {
	e := stored(t, "file.write", &glassboxv1.Detail{Body: &glassboxv1.Detail_File{
		File: &glassboxv1.FileAction{File: &glassboxv1.File{Path: []byte("/sound")}},
	}})
	for _, name := range []string{"text", "json", "ocsf", "cef", "csv"} {
		if got := write(t, name, Options{}, errors.New("damage"), e); !strings.Contains(got, "/sound") || strings.Contains(got, "Summary") {
			t.Errorf("%s:\n%s", name, got)
		}
	}
}
