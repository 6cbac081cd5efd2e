package export_test

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/export"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestAPatternMatchesTextAsItIsShown(t *testing.T) {
	const curl = `exec {argv: ["curl", "-u", "alice:pw\xff"] sha256: "\xab\xcd" executable {path: "/usr/bin/curl"}}`
	for _, c := range []struct {
		detail, pattern string
		withheld        bool
	}{
		{curl, "alice", true},
		{curl, "curl -u alice", true},
		{curl, "^-u$", true},
		{curl, "^/usr/bin/curl$", true},
		{curl, "(?i)ALICE", true},
		{curl, "^abcd$", true},
		{curl, "ALICE|bob", false},
		{curl, "argv|executable", false},
		{`session_open {labels {key: "customer" value: "alice"}}`, "customer=alice", true},
		{`caller {user: "alice"}`, "^alice$", true},
		{`exit {code: 7}`, ".*", false},
	} {
		var detail glassboxv1.Detail
		if err := prototext.Unmarshal([]byte(c.detail), &detail); err != nil {
			t.Fatal(err)
		}
		encoded, _ := proto.Marshal(&detail)
		withheld, err := export.ParseWithholding(nil, []string{c.pattern})
		if err != nil || withheld(record.Event{Detail: encoded}) != c.withheld {
			t.Errorf("%q on %s: want %t (%v)", c.pattern, c.detail, c.withheld, err)
		}
	}
}

func TestAWithholdingThatCannotBeMeantIsRefused(t *testing.T) {
	for _, pattern := range []string{"", "(", strings.Repeat("a", 2000)} {
		if _, err := export.ParseWithholding(nil, []string{pattern}); err == nil {
			t.Errorf("%.10q was accepted", pattern)
		}
	}
	if _, err := export.ParseWithholding([]string{"flie"}, nil); err == nil {
		t.Error("a misspelt kind was accepted")
	}
}
