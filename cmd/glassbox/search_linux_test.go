package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// searchableSession records events given as "KIND OUTCOME DETAIL", and returns the id.
func searchableSession(t *testing.T, tenant string, events ...string) string {
	l, err := ledger.Open(t.Context(), os.Getenv("GLASSBOX_DATA"))
	must(t, err)
	stream, err := l.Create(t.Context(), tenant)
	must(t, err)
	for _, text := range events {
		parts, detail := strings.SplitN(text, " ", 3), &glassboxv1.Detail{}
		must(t, prototext.Unmarshal([]byte(parts[2]), detail))
		encoded, err := proto.Marshal(detail)
		must(t, err)
		must(t, stream.Append(ledger.Entry{Kind: parts[0], Source: event.SourceGateway, Outcome: parts[1], Detail: encoded}))
	}
	_, err = stream.Close(t.Context())
	must(t, err)
	must(t, l.Close())
	return stream.ID().String()
}

const sixDownloaded = `package.download success package {manager: "pip" name: "six" version: "1.16.0" result: "downloaded"}`

func TestSearchSaysWhichSessionsPulledAPackage(t *testing.T) {
	newHost(t)
	t.Setenv("GLASSBOX_URL", "")
	names := map[string]string{
		searchableSession(t, "local", sixDownloaded,
			`package.install attempt package {manager: "pip" name: "six" version: "1.16.0" result: "installed"}`,
			`process.exec success exec {executable {path: "/usr/bin/curl"}}`): "old",
		searchableSession(t, "acme", sixDownloaded): "acme",
		searchableSession(t, "local",
			`package.download success package {manager: "pip" name: "six" version: "1.17.0" content {sha256: "`+strings.Repeat(`\xab`, 32)+`"}}`,
			`dns.query denied dns {name: "\x1b[2J\n.evil.example" rule: "network.allow"}`): "new",
	}
	for flags, want := range map[string]string{
		"--package Six":                               "new:0 old:0 old:1 ",
		"--package six@1.16 --kind install":           "old:1 ",
		"--package six --limit 2":                     "new:0 old:0 ",
		"--package six --tenant acme":                 "acme:0 ",
		"--sha256 sha256:" + strings.Repeat("AB", 32): "new:0 ",
		"--domain evil.example":                       "new:1 ",
		"--outcome denied --since 1h":                 "new:1 ",
		"--program curl --path /usr":                  "old:2 ",
		"--until 1h":                                  "",
		"--until 2000-01-01":                          "",
	} {
		got := ""
		for line := range strings.Lines(cli(t, append([]string{"search", "--format", "json"}, strings.Fields(flags)...)...).want(t, 0).stdout) {
			var e struct {
				Session string
				Seq     int
			}
			must(t, json.Unmarshal([]byte(line), &e))
			got += fmt.Sprintf("%s:%d ", names[e.Session], e.Seq)
		}
		if got != want {
			t.Errorf("%s finds [%s], want [%s]", flags, got, want)
		}
	}
	got := cli(t, "search", "--domain", "evil.example").want(t, 0, `DENIED look up $'\x1b[2J\n.evil.example'  (rule network.allow)`)
	if row := strings.Fields(got.stdout); row[0] != "!" || names[row[1]] != "new" || strings.Count(got.stdout, "\n") != 1 || got.stderr != "" {
		t.Errorf("got %+v", got)
	}
	cli(t, "search", "--package", "seven").wantError(t, 0, "no event matches in the sessions of 'run'")
	cli(t, "search", "--tenant", "amce").wantError(t, 1, "amce")
}

func TestSearchGoesOnPastADamagedSessionAndFails(t *testing.T) {
	newHost(t)
	t.Setenv("GLASSBOX_URL", "")
	sound := searchableSession(t, "local", sixDownloaded)
	cut, gone := searchableSession(t, "local", sixDownloaded), searchableSession(t, "local", sixDownloaded)
	streams := filepath.Join(os.Getenv("GLASSBOX_DATA"), "ledger", "streams")
	must(t, os.Truncate(filepath.Join(streams, cut, "details"), 10))
	must(t, os.RemoveAll(filepath.Join(streams, gone)))
	got := cli(t, "search", "--package", "six").want(t, 1, sound)
	if !strings.Contains(got.stderr, cut) || !strings.Contains(got.stderr, gone) || !strings.Contains(got.stderr, "incomplete") {
		t.Errorf("got %+v", got)
	}
}
