//go:build linux && amd64

package conformance

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/testworld"
)

// bulk is more than any channel's buffers and credit hold at once.
const bulk = 1 << 20

func noise(t *testing.T) string {
	t.Helper()
	return string(succeeds(io.ReadAll(testworld.Noise(bulk)))(t))
}

func isDigestOf(digest []byte, content string) bool {
	sum := sha256.Sum256([]byte(content))
	return bytes.Equal(digest, sum[:])
}

func (s session) runsCommands(t *testing.T) {
	var stdout, stderr strings.Builder
	command, input := shell("cat; echo complaint >&2; exit 7"), noise(t)
	command.NoInput, command.Stdout, command.Stderr = false, &stdout, &stderr
	execution := succeeds(s.Execute(command))(t)
	succeeds(io.WriteString(execution, input))(t)
	execution.CloseInput()
	result := execution.Result()
	if result.GetExitCode() != 7 || stdout.String() != input || stderr.String() != "complaint\n" || !isDigestOf(result.GetStdout().GetSha256(), input) {
		t.Errorf("%d bytes of %d came back, with %q and %v", stdout.Len(), len(input), &stderr, result)
	}
}

func (s session) movesFiles(t *testing.T) {
	content := noise(t)
	err := s.Upload(t.Context(), func(visit func(hostagent.File) error) error {
		return visit(hostagent.File{Path: "/in", Mode: syscall.S_IFREG | 0o644, Content: strings.NewReader(content)})
	})
	if err != nil {
		t.Fatal(err)
	}
	s.run(t, "echo tail | cat /in - >/out")
	var got bytes.Buffer
	err = s.Download(t.Context(), "/out", func(file hostagent.File) error {
		_, err := got.ReadFrom(file.Content)
		return err
	})
	if err != nil || got.String() != content+"tail\n" {
		t.Errorf("%d bytes came out, of %d and a line: %v", got.Len(), len(content), err)
	}
}

func (s session) sensesProcessesAndFiles(t *testing.T) {
	s.run(t, "cp /etc/shadow /sensed; rm /sensed")
	copier := s.find(t, event.ProcessExec, func(e recorded) bool {
		return fmt.Sprintf("%s", e.GetExec().GetArgv()) == "[cp /etc/shadow /sensed]"
	})
	touched := func(kind, path string) recorded {
		return s.find(t, kind, func(e recorded) bool { return string(e.GetFile().GetFile().GetPath()) == path })
	}
	for _, e := range []recorded{touched(event.FileRead, "/etc/shadow"), touched(event.FileCreate, "/sensed")} {
		if e.Source != event.SourceGuestKernel || e.GetProcess().GetId() != copier.GetProcess().GetId() {
			t.Errorf("%v is not the guest kernel's word on %v", e, copier)
		}
	}
	touched(event.FileDelete, "/sensed")
}

func (s session) reachesAnAllowedHost(t *testing.T) {
	url := testworld.NoiseURL(s.host.world.PlainURL(testworld.APIHost), bulk)
	if got := s.run(t, "curl -fsS "+url); got != noise(t) {
		t.Errorf("%d bytes came, or not the right ones", len(got))
	}
	if opened := s.only(t, event.NetOpen); opened.Source != event.SourceGateway || opened.GetProcess().GetId() == 0 {
		t.Errorf("the connection is not tied to a process: %v", opened)
	}
}

func (s session) missesADeniedHost(t *testing.T) {
	_, _, result := s.try(t, "curl -fsS "+s.host.world.PlainURL(testworld.OtherHost))
	if result.GetExitCode() == 0 || !strings.Contains(fmt.Sprint(result.GetDenials()), testworld.OtherHost) {
		t.Errorf("ended as %v", result)
	}
	if slices.ContainsFunc(s.host.world.Requests(), func(r testworld.Request) bool { return r.Host == testworld.OtherHost }) {
		t.Error("the request arrived")
	}
}
