//go:build linux

package test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestAPIOutput(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("")
	b := s.as("acme").sandbox(t, nil)

	t.Run("a reader that stalls holds up no one, and gets every byte in bounded memory", func(t *testing.T) {
		const size = 200 << 20
		neighbour := b.sandbox(t, nil)
		before := peakMemory(t, s)
		// Numbered blocks show loss and disorder, and cost an emulated guest little.
		id := succeeds(b.StartExecution(t.Context(), &glassboxv1.StartExecutionRequest{SessionId: b.id, Argv: []string{
			"python3", "-c", "import sys\nblock = open('/dev/urandom', 'rb').read((1 << 20) - 1)\nfor n in range(200): sys.stdout.buffer.write(bytes([n]) + block)",
		}}))(t).Execution.Id
		stream := succeeds(b.StreamOutput(t.Context(), &glassboxv1.StreamOutputRequest{ExecutionId: id}))(t)
		defer stream.Close()

		neighbour.prints(t, "echo next door", "next door\n")
		b.prints(t, "echo same session", "same session\n")
		result := b.result(t, id)
		resultIs(t, result, "exited", 0, noFault)

		digest, read := sha256.New(), uint64(0)
		for stream.Receive() && stream.Msg().GetResult() == nil {
			data := stream.Msg().GetStdout()
			for at := -read % (1 << 20); at < uint64(len(data)); at += 1 << 20 {
				if data[at] != byte((read+at)>>20) {
					t.Fatalf("block %d is out of place", (read+at)>>20)
				}
			}
			digest.Write(data)
			if read += uint64(len(data)); stream.Msg().StdoutOffset != read {
				t.Fatalf("offset %d after %d bytes", stream.Msg().StdoutOffset, read)
			}
		}
		if read != size || !bytes.Equal(digest.Sum(nil), result.Stdout.GetSha256()) || stream.Err() != nil {
			t.Errorf("read %d bytes of %v: %v", read, result, stream.Err())
		}
		if grown := peakMemory(t, s) - before; grown > size/2 {
			t.Errorf("the server grew by %d MiB", grown>>20)
		}
	})

	t.Run("a stalled download and a stalled write hold up neither the session nor its end", func(t *testing.T) {
		stalled := b.sandbox(t, nil)
		id := stalled.start(t, "mkdir /many; truncate -s 8M /many/a /many/b /many/c; echo up; exec sleep 300", &glassboxv1.StartExecutionRequest{Stdin: true})
		download := succeeds(b.Download(t.Context(), &glassboxv1.DownloadRequest{SessionId: stalled.id, Path: "/many"}))(t)
		defer download.Close()
		if !download.Receive() {
			t.Fatal(download.Err())
		}
		const endedWrites = `glassbox_api_call_seconds_count{method="/glassbox.v1.ExecutionService/WriteInput"}`
		before := s.metric(t, endedWrites)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		if _, err := b.WriteInput(ctx, &glassboxv1.WriteInputRequest{ExecutionId: id, Data: make([]byte, 4<<20)}); err == nil {
			t.Error("4 MiB went to a command that does not read")
		}
		eventually(t, "the server lets go of the abandoned write", func() bool {
			return s.metric(t, endedWrites) > before
		})
		stalled.prints(t, "echo served", "served\n")
		succeeds(stalled.read(t, "/etc/passwd"))(t)
		stalled.destroy(t)
		fails(received(download, nil))(t, "session_closed")
	})

	t.Run("Run returns the first MiB, and the stream has the rest", func(t *testing.T) {
		got := b.run(t, "head -c 1M /dev/zero; echo rest")
		rest, _, result := b.output(t, &glassboxv1.StreamOutputRequest{ExecutionId: got.Execution.Id, StdoutOffset: 1 << 20})
		if len(got.Stdout) != 1<<20 || !got.MoreOutput || string(rest) != "rest\n" || result.OutputPartial {
			t.Errorf("got %d bytes, more %v, then %.20q and %v", len(got.Stdout), got.MoreOutput, rest, result)
		}
		if b.run(t, "head -c 1M /dev/zero").MoreOutput {
			t.Error("exactly 1 MiB is said to have more")
		}
		if beyond, _, result := b.output(t, &glassboxv1.StreamOutputRequest{ExecutionId: got.Execution.Id, StdoutOffset: 1 << 63}); len(beyond) > 0 || result == nil {
			t.Errorf("past the end: %.20q and %v", beyond, result)
		}
	})

	t.Run("server-sent events arrive live, and resume", func(t *testing.T) {
		id := b.start(t, `printf 'a\n\n\377'; read line; printf out; printf err >&2; exit 4`, &glassboxv1.StartExecutionRequest{Stdin: true})
		path := "/v1/executions/" + id + "/output"
		response, err := b.http.Do(succeeds(http.NewRequestWithContext(t.Context(), http.MethodGet, b.url+path, nil))(t))
		if err != nil || !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
			t.Fatalf("got %v: %v", response, err)
		}
		name, last, first := nextServerSentEvent(t, bufio.NewReader(response.Body))
		response.Body.Close()
		if name != "stdout" || last != "4:0" || string(first.GetStdout()) != "a\n\n\xff" {
			t.Fatalf("the first event is %s %s %v", name, last, first)
		}
		succeeds(b.WriteInput(t.Context(), &glassboxv1.WriteInputRequest{ExecutionId: id, Close: true}))(t)

		rest, got := bufio.NewReader(strings.NewReader(b.fetch(t, http.MethodGet, path, nil, "Last-Event-ID", last).body)), map[string]string{}
		var piece *glassboxv1.StreamOutputResponse
		for name != "result" {
			name, last, piece = nextServerSentEvent(t, rest)
			got[name] += string(piece.GetStdout()) + string(piece.GetStderr())
		}
		if got["stdout"] != "out" || got["stderr"] != "err" || last != "7:3" || piece.GetResult().GetExitCode() != 4 {
			t.Errorf("resumed with %q, up to %s %v", got, last, piece)
		}
		if bad := b.fetch(t, http.MethodGet, path, nil, "Last-Event-ID", "seven"); bad.status != http.StatusBadRequest {
			t.Errorf("a malformed id gave %v", bad)
		}
	})

	t.Run("a terminal attaches over WebSocket, and again from an offset", func(t *testing.T) {
		id := b.start(t, "stty -echo; echo ready; read line; echo $line $(stty size); exit 5", &glassboxv1.StartExecutionRequest{Terminal: &glassboxv1.TerminalSize{Rows: 24, Columns: 80}})
		b.awaitOutput(t, id, "ready\r\n")
		url := s.url + "/v1/executions/" + id + "/terminal"
		socket, _ := dialTerminal(t, url, &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + b.secret}}})
		if socket == nil {
			t.Fatal("not attached")
		}
		succeeds(0, socket.Write(t.Context(), websocket.MessageText, []byte(`{"rows": 40, "columns": 100}`)))(t)
		succeeds(0, socket.Write(t.Context(), websocket.MessageBinary, []byte("hello\r")))(t)
		terminalShows(t, socket, "ready\r\nhello 40 100\r\n", 5)

		browser, _ := dialTerminal(t, url+"?offset=7", &websocket.DialOptions{Subprotocols: []string{"glassbox", "bearer." + b.secret}})
		if browser == nil || browser.Subprotocol() != "glassbox" {
			t.Fatal("not attached with the subprotocol glassbox")
		}
		terminalShows(t, browser, "hello 40 100\r\n", 5)
		if _, status := dialTerminal(t, url, &websocket.DialOptions{Subprotocols: []string{"glassbox", "bearer.wrong"}}); status != http.StatusUnauthorized {
			t.Errorf("a wrong key gave %d", status)
		}
	})
}

func TestAPIOutputHasItsOwnLimitAndRetention(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("output: {session_bytes: 64Ki, retention: 3s}")
	b := s.as("acme").sandbox(t, nil)
	const line = "ZZZZZZZ\n"
	whole := bytes.Repeat([]byte(line), 1<<17)
	got := b.run(t, "yes $(echo zzzzzzz | tr z Z) | head -c 1M")
	result := got.Execution.Result
	resultIs(t, result, "exited", 0, noFault)
	if !bytes.Equal(got.Stdout, whole[:64<<10]) || !result.OutputPartial {
		t.Errorf("kept %d bytes, with %v", len(got.Stdout), result)
	}
	b.awaitLimit(t, event.LimitOutput)
	if next := b.run(t, "echo more"); len(next.Stdout) > 0 || !next.Execution.Result.OutputPartial {
		t.Errorf("past the session's limit: %v", next)
	}
	onDisk := func() (found bool) {
		_ = filepath.WalkDir(s.data, func(path string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.Name() == "scratch" {
				return filepath.SkipDir
			}
			content, _ := os.ReadFile(path)
			found = found || bytes.Contains(content, []byte(line+line))
			return nil
		})
		return found
	}
	if !onDisk() {
		t.Fatal("the output cannot be found in the data folder")
	}
	receipt := b.destroy(t).Receipt
	eventually(t, "the output is deleted", func() bool { time.Sleep(200 * time.Millisecond); return !onDisk() })
	fails(received(b.StreamOutput(t.Context(), &glassboxv1.StreamOutputRequest{ExecutionId: got.Execution.Id})))(t, "output_expired")

	if end := b.list(t, b.id, event.CommandEnd)[0].Detail.GetCommandEnd(); !standsFor(end.Stdout, whole) {
		t.Errorf("the ledger has %v", end)
	}
	resultIs(t, b.result(t, got.Execution.Id), "exited", 0, noFault)
	s.verifyBundle(b.bundle(t), receipt).is(t, 0)
}

func peakMemory(t *testing.T, s *server) (kib int) {
	t.Helper()
	succeeds(fmt.Sscan(procStatus(uint32(s.process.Process.Pid))["VmHWM"], &kib))(t)
	return kib << 10
}

func nextServerSentEvent(t *testing.T, stream *bufio.Reader) (name, id string, data *glassboxv1.StreamOutputResponse) {
	t.Helper()
	fields := map[string]string{}
	for line := ""; line != "\n" || fields["data"] == ""; {
		line = succeeds(stream.ReadString('\n'))(t)
		field, value, _ := strings.Cut(line, ":")
		fields[field] += strings.TrimSpace(value)
	}
	data = &glassboxv1.StreamOutputResponse{}
	return fields["event"], fields["id"], succeeds(data, protojson.Unmarshal([]byte(fields["data"]), data))(t)
}

// dialTerminal returns no socket if the server refuses.
func dialTerminal(t *testing.T, url string, options *websocket.DialOptions) (_ *websocket.Conn, status int) {
	t.Helper()
	socket, response, err := websocket.Dial(t.Context(), url, options) //nolint:bodyclose // the library closes it
	if response == nil {
		t.Fatal(err)
	}
	if err == nil {
		t.Cleanup(func() { _ = socket.CloseNow() })
	}
	return socket, response.StatusCode
}

func terminalShows(t *testing.T, socket *websocket.Conn, want string, code int32) {
	t.Helper()
	var shown []byte
	for {
		kind, frame, err := socket.Reader(t.Context())
		data := succeeds(io.ReadAll(succeeds(frame, err)(t)))(t)
		if kind == websocket.MessageBinary {
			shown = append(shown, data...)
			continue
		}
		result := &glassboxv1.Result{}
		if err := protojson.Unmarshal(data, result); err != nil || string(shown) != want || result.GetExitCode() != code {
			t.Errorf("showed %q and %s, want %q: %v", shown, data, want, err)
		}
		if _, _, err := socket.Read(t.Context()); websocket.CloseStatus(err) != websocket.StatusNormalClosure {
			t.Errorf("closed with %v", err)
		}
		return
	}
}
