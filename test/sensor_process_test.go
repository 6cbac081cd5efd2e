//go:build linux

package test

import (
	"bytes"
	"encoding/hex"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glassbox/glassbox/internal/event"
)

func TestSensorRecordsProcesses(t *testing.T) {
	t.Parallel()
	began := time.Now()
	s := sense(t, sensing{testers: "arguments programs family reuse"})
	s.check(t, "arguments", "arguments are exact at any size", checkArguments)
	s.check(t, "programs", "an exec says what really ran", checkPrograms)
	s.check(t, "family", "each process has its parent and one exit", checkFamily)
	s.check(t, "reuse", "a reused PID is a new process", func(t *testing.T, s sensed) {
		first, second := s.exited(t, 21), s.exited(t, 22)
		if first.GetPid() != 7777 || second.GetPid() != 7777 || first.GetId() == second.GetId() {
			t.Errorf("first %v, second %v", first, second)
		}
	})
	t.Run("all descends from the agent, in the command, at the right time", func(t *testing.T) {
		born := map[uint64]bool{event.AgentProcess: true}
		for _, e := range s.events {
			process, at := e.Detail.GetProcess(), time.Unix(0, e.Detail.GetGuestTimeUnixNano())
			if born[e.Detail.GetFork().GetParent()] {
				born[process.GetId()] = true
			}
			if !born[process.GetId()] || (process.GetCommand() == 1) == (process.GetId() == event.AgentProcess) ||
				at.Before(began.Add(-time.Second)) || at.After(time.Now().Add(time.Second)) {
				t.Fatalf("%s by %v at %v", e.Kind, process, at)
			}
		}
	})
}

func checkArguments(t *testing.T, s sensed) {
	want := map[string][][]byte{
		"odd":     {[]byte("\xff\xfe\n\x1b[2J"), {}, []byte("a b"), {}},
		"largest": slices.Repeat([][]byte{bytes.Repeat([]byte("y"), 131_000)}, 47),
	}
	for i := range 16 {
		want["huge"] = append(want["huge"], bytes.Repeat([]byte{byte(1 + i)}, 64<<10))
	}
	for n := range 300 {
		want["lengths"] = append(want["lengths"], bytes.Repeat([]byte("x"), n))
	}
	for label, arguments := range want {
		argv := append([][]byte{[]byte("/bin/true"), []byte(label)}, arguments...)
		_, got := s.exec(t, label)
		if !slices.EqualFunc(got.GetArgv(), argv, bytes.Equal) || got.GetArgvCut() || got.GetArgvBytes() != uint64(len(bytes.Join(argv, []byte{0}))+1) {
			t.Errorf("%s: %d arguments of %d bytes, cut %v", label, len(got.GetArgv()), got.GetArgvBytes(), got.GetArgvCut())
		}
	}
}

func checkPrograms(t *testing.T, s sensed) {
	digests := map[string]string{}
	for line := range strings.Lines(s.output) {
		label, digest, _ := strings.Cut(strings.TrimSpace(line), " ")
		digests[label] = digest
	}
	const dir = "/work/programs"
	for label, path := range map[string]string{
		"template": "/usr/bin/true", "template-replaced": "/usr/bin/sync", "32-bit": dir + "/small",
		"memfd": "/memfd:hidden", "memfd-changed": "/memfd:hidden", "deleted": dir + "/gone",
		"first": dir + "/changing", "again": dir + "/changing", "rewritten": dir + "/changing", "truncated": dir + "/changing",
		"mapped": dir + "/changing", "written-through-mapping": dir + "/changing",
	} {
		_, got := s.exec(t, label)
		unlinked := label == "deleted" || strings.HasPrefix(label, "memfd")
		if hex.EncodeToString(got.GetSha256()) != digests[label] || string(got.GetExecutable().GetPath()) != path ||
			got.GetExecutable().GetUnlinked() != unlinked || string(got.GetDirectory().GetPath()) != dir || got.GetScript() != nil {
			t.Errorf("%s: %v with digest %x, want %s with %s", label, got, got.GetSha256(), path, digests[label])
		}
	}
	if process, got := s.exec(t, "template"); process.GetUid() != 1234 || got.GetRealUid() != 1234 || got.GetGid() != 0 {
		t.Errorf("as user 1234: %v, %v", process, got)
	}
	_, got := s.exec(t, "-x")
	if string(got.GetScript().GetPath()) != dir+"/script" || hex.EncodeToString(got.GetScriptSha256()) != digests["script"] ||
		hex.EncodeToString(got.GetSha256()) != digests["template"] || string(bytes.Join(got.GetArgv(), []byte(" "))) != "/bin/true -x ./script argument" {
		t.Errorf("script: %v", got)
	}
}

func checkFamily(t *testing.T, s sensed) {
	exits, terminated := map[uint64]int{}, 0
	for _, e := range s.of(event.ProcessExit) {
		exits[e.Detail.GetProcess().GetId()]++
		if e.Detail.GetExit().GetSignal() == 15 {
			terminated++
		}
	}
	if forks := len(s.of(event.ProcessFork)); forks != 6 || len(exits) != 7 || len(s.of(event.ProcessExit)) != 7 || terminated != 1 {
		t.Errorf("%d forks, exits by process %v, %d terminated", forks, exits, terminated)
	}
	if orphan, got := s.exec(t, "orphan"); got.GetParent() != s.exited(t, 11).GetId() || orphan.GetId() != s.exited(t, 12).GetId() {
		t.Errorf("the orphan %v has parent %d", orphan, got.GetParent())
	}
	if process, _ := s.exec(t, "from-thread"); process.GetId() != s.exited(t, 15).GetId() {
		t.Errorf("an exec from a thread was by %v", process)
	}
	var survivor []string
	for _, e := range s.events {
		if e.Detail.GetProcess().GetId() == s.exited(t, 13).GetId() {
			survivor = append(survivor, e.Kind)
		}
	}
	if !slices.Equal(survivor, []string{event.ProcessFork, event.FileCreate, event.ProcessExit}) {
		t.Errorf("the process whose main thread left first: %v", survivor)
	}
}
