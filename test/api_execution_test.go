//go:build linux

package test

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	noFault       = glassboxv1.Fault_FAULT_UNSPECIFIED
	workloadFault = glassboxv1.Fault_FAULT_WORKLOAD
	callerFault   = glassboxv1.Fault_FAULT_CALLER
	platformFault = glassboxv1.Fault_FAULT_PLATFORM
)

// twoSleeps prints once both run, one of them in a session of its own.
const twoSleeps = `sleep 300 & setsid sleep 300 & until [ "$(` + countSleeps + `)" = 2 ]; do :; done; echo up; `

const countSleeps = `cat /proc/[0-9]*/comm 2>/dev/null | grep -x sleep | wc -l`

func TestAPIExecutions(t *testing.T) {
	t.Parallel()
	const secret = "correct-horse-battery"
	s := newHost(t).serve("")
	b := s.as("acme").sandbox(t, &glassboxv1.CreateSessionRequest{Environment: map[string]string{"TOKEN": secret, "SHARED": "session"}})
	kill := func(t *testing.T, id string) *glassboxv1.Result {
		return succeeds(b.KillExecution(t.Context(), &glassboxv1.KillExecutionRequest{ExecutionId: id}))(t).Execution.Result
	}

	t.Run("one call runs a command as asked, and the ledger has its digests", func(t *testing.T) {
		input := []byte("\x00\xff\r\nno newline")
		got := succeeds(b.Run(t.Context(), &glassboxv1.RunRequest{
			SessionId: b.id, Argv: []string{"sh", "-c", `cat; echo "$PWD $(id -un) ${#TOKEN} $SHARED $1" >&2; exit 3`, "sh", "$(id) 'x'"},
			Directory: "/tmp", User: "nobody", Environment: map[string]string{"SHARED": "execution"}, Stdin: input,
		}))(t)
		result := got.Execution.Result
		resultIs(t, result, "exited", 3, workloadFault)
		if !bytes.Equal(got.Stdout, input) || string(got.Stderr) != "/tmp nobody 21 execution $(id) 'x'\n" || got.MoreOutput || result.OutputPartial {
			t.Errorf("got %v", got)
		}
		end := b.awaitEvent(t, event.CommandEnd, func(e *glassboxv1.Event) bool { return e.Detail.GetCommandEnd().ExitCode == 3 }).Detail.GetCommandEnd()
		if !standsFor(end.Stdin, input) || !standsFor(end.Stdout, got.Stdout) || !standsFor(end.Stderr, got.Stderr) || !standsFor(result.Stdout, got.Stdout) {
			t.Errorf("recorded %v for %v", end, got)
		}
		resultIs(t, b.run(t, "cat").Execution.Result, "exited", 0, noFault)
	})

	t.Run("a command that cannot start is a result", func(t *testing.T) {
		for request, code := range map[*glassboxv1.RunRequest]int32{
			{Argv: []string{"no-such-program"}}:          127,
			{Argv: []string{"/etc/passwd"}}:              126,
			{Argv: []string{"true"}, User: "no-one"}:     126,
			{Argv: []string{"true"}, Directory: "/gone"}: 126,
		} {
			request.SessionId = b.id
			result := succeeds(b.Run(t.Context(), request))(t).Execution.Result
			resultIs(t, result, map[int32]string{126: "cannot_run", 127: "command_not_found"}[code], code, callerFault)
			if result.Message == "" {
				t.Errorf("{%v} failed without a word", request)
			}
		}
	})

	t.Run("standard input arrives in pieces", func(t *testing.T) {
		id := b.start(t, "echo up; cat", &glassboxv1.StartExecutionRequest{Stdin: true})
		succeeds(b.WriteInput(t.Context(), &glassboxv1.WriteInputRequest{ExecutionId: id, Data: []byte("one ")}))(t)
		b.awaitOutput(t, id, "one ")
		if live := succeeds(b.GetExecution(t.Context(), &glassboxv1.GetExecutionRequest{ExecutionId: id}))(t).Execution; live.Result != nil || live.SessionId != b.id {
			t.Errorf("while it runs: %v", live)
		}
		large := bytes.Repeat([]byte("two "), 1<<18)
		succeeds(b.WriteInput(t.Context(), &glassboxv1.WriteInputRequest{ExecutionId: id, Data: large, Close: true}))(t)
		stdout, _, result := b.output(t, &glassboxv1.StreamOutputRequest{ExecutionId: id})
		if string(stdout) != "up\none "+string(large) {
			t.Errorf("printed %d bytes: %.50q", len(stdout), stdout)
		}
		resultIs(t, result, "exited", 0, noFault)
		fails(b.WriteInput(t.Context(), &glassboxv1.WriteInputRequest{ExecutionId: id, Data: []byte("late")}))(t, "execution_ended")
		fails(b.GetExecution(t.Context(), &glassboxv1.GetExecutionRequest{ExecutionId: b.id + "-999"}))(t, "not_found")
	})

	t.Run("input and a size need something to take them", func(t *testing.T) {
		id := b.start(t, "echo up; exec sleep 300", nil)
		_, writing := b.WriteInput(t.Context(), &glassboxv1.WriteInputRequest{ExecutionId: id, Data: []byte("x")})
		_, resizing := b.ResizeTerminal(t.Context(), &glassboxv1.ResizeTerminalRequest{ExecutionId: id, Size: &glassboxv1.TerminalSize{Rows: 1, Columns: 1}})
		if errorInfo(writing).GetFault() != callerFault || errorInfo(resizing).GetFault() != callerFault {
			t.Errorf("writing: %v; resizing: %v", writing, resizing)
		}
		kill(t, id)
	})

	t.Run("a terminal is resized, and takes Ctrl-C", func(t *testing.T) {
		id := b.start(t, "stty size; read line; stty size >&2; exec cat", &glassboxv1.StartExecutionRequest{Terminal: &glassboxv1.TerminalSize{Rows: 24, Columns: 80}})
		b.awaitOutput(t, id, "24 80\r\n")
		succeeds(b.ResizeTerminal(t.Context(), &glassboxv1.ResizeTerminalRequest{ExecutionId: id, Size: &glassboxv1.TerminalSize{Rows: 50, Columns: 132}}))(t)
		succeeds(b.WriteInput(t.Context(), &glassboxv1.WriteInputRequest{ExecutionId: id, Data: []byte("\rping\r")}))(t)
		b.awaitOutput(t, id, "50 132\r\nping\r\n")
		succeeds(b.WriteInput(t.Context(), &glassboxv1.WriteInputRequest{ExecutionId: id, Data: []byte{3}}))(t)
		resultIs(t, b.result(t, id), "signalled", 130, workloadFault)
	})

	t.Run("a signal is delivered and recorded", func(t *testing.T) {
		id := b.start(t, "trap 'echo caught' USR1; echo up; while :; do read line; done", &glassboxv1.StartExecutionRequest{Stdin: true})
		succeeds(b.SignalExecution(t.Context(), &glassboxv1.SignalExecutionRequest{ExecutionId: id, Signal: 10}))(t)
		b.awaitOutput(t, id, "caught")
		succeeds(b.SignalExecution(t.Context(), &glassboxv1.SignalExecutionRequest{ExecutionId: id, Signal: 15}))(t)
		if result := b.result(t, id); result.Reason != "signalled" || result.Signal != 15 || result.GetExitCode() != 143 {
			t.Errorf("the result is %v", result)
		}
		fails(b.SignalExecution(t.Context(), &glassboxv1.SignalExecutionRequest{ExecutionId: id, Signal: 15}))(t, "execution_ended")
		b.awaitEvent(t, event.CommandSignal, func(e *glassboxv1.Event) bool {
			return e.Detail.GetCommandSignal().Signal == 10 && e.Detail.GetCaller().GetKeyId() != ""
		})
	})

	t.Run("a kill leaves nothing of a tree", func(t *testing.T) {
		resultIs(t, kill(t, b.start(t, twoSleeps+"wait", nil)), "killed", 137, callerFault)
		b.prints(t, countSleeps, "0\n")
	})

	t.Run("background children do not hold up a result, and can be killed after it", func(t *testing.T) {
		id := b.run(t, twoSleeps).Execution.Id
		b.prints(t, countSleeps, "2\n")
		resultIs(t, kill(t, id), "exited", 0, noFault)
		b.prints(t, countSleeps, "0\n")
	})

	t.Run("a timeout holds when the client has gone, and output resumes", func(t *testing.T) {
		id := b.start(t, "echo first; echo error >&2; "+twoSleeps+"wait", &glassboxv1.StartExecutionRequest{Timeout: inSeconds(6)})
		b.awaitLimit(t, event.LimitExecutionTime)
		stdout, stderr, result := b.output(t, &glassboxv1.StreamOutputRequest{ExecutionId: id, StdoutOffset: 6, StderrOffset: 2})
		if string(stdout) != "up\n" || string(stderr) != "ror\n" || !slices.Contains(result.LimitsHit, event.LimitExecutionTime) {
			t.Errorf("resumed with %q, %q and %v", stdout, stderr, result)
		}
		resultIs(t, result, "timed_out", 124, workloadFault)
		b.prints(t, countSleeps, "0\n")
	})

	t.Run("a command outlives the call that ran it", func(t *testing.T) {
		ctx, hangUp := context.WithCancel(t.Context())
		ended := make(chan error, 1)
		go func() {
			_, err := b.Run(ctx, &glassboxv1.RunRequest{SessionId: b.id, Argv: []string{"sh", "-c", "mkfifo /gate; read line </gate; echo $line >/gate"}})
			ended <- err
		}()
		b.prints(t, "until [ -p /gate ]; do :; done", "")
		hangUp()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("the call ended with %v", err)
		}
		b.prints(t, "echo through | timeout 60 tee /gate >/dev/null; timeout 60 cat /gate", "through\n")
	})

	t.Run("destroying cuts a command short, and its output stays", func(t *testing.T) {
		id := b.start(t, "echo up; sleep 300", nil)
		b.destroy(t)
		stdout, _, result := b.output(t, &glassboxv1.StreamOutputRequest{ExecutionId: id})
		resultIs(t, result, "destroyed", 125, callerFault)
		if string(stdout) != "up\n" || !result.OutputPartial {
			t.Errorf("got %q and %v", stdout, result)
		}
	})

	t.Run("neither the environment's values nor the key are stored", func(t *testing.T) {
		stored := s.log()
		for _, e := range b.list(t, b.id) {
			stored += e.String()
		}
		_ = filepath.WalkDir(s.data, func(path string, _ fs.DirEntry, _ error) error {
			content, _ := os.ReadFile(path)
			stored += string(content)
			return nil
		})
		if !strings.Contains(stored, "SHARED") || strings.Contains(stored, secret) || strings.Contains(stored, b.secret[len(b.secret)-16:]) {
			t.Error("want the names stored, and no secret")
		}
	})
}
