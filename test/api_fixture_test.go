//go:build linux

package test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const unknownSession = "0123456789abcdef0123456789abcdef"

// succeeds wraps a call that has to: succeeds(c.Run(ctx, request))(t) is its response.
func succeeds[T any](response T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return response
	}
}

// fails wraps a call that has to, for a reason and with each of the phrases in its message.
func fails[T any](_ T, err error) func(t *testing.T, reason string, phrases ...string) *glassboxv1.ErrorInfo {
	return func(t *testing.T, reason string, phrases ...string) *glassboxv1.ErrorInfo {
		t.Helper()
		info := errorInfo(err)
		if info.GetReason() != reason || info.GetFault() == glassboxv1.Fault_FAULT_UNSPECIFIED {
			t.Errorf("got %v with the detail {%v}, want %s", err, info, reason)
			return info
		}
		for _, phrase := range phrases {
			if !strings.Contains(err.Error(), phrase) {
				t.Errorf("%q lacks %q", err, phrase)
			}
		}
		return info
	}
}

func errorInfo(err error) *glassboxv1.ErrorInfo {
	if failure := (*connect.Error)(nil); errors.As(err, &failure) {
		for _, detail := range failure.Details() {
			value, _ := detail.Value()
			if info, ok := value.(*glassboxv1.ErrorInfo); ok {
				return info
			}
		}
	}
	return nil
}

// received reads a stream to its end.
func received[T any](stream *connect.ServerStreamForClient[T], err error) (all []*T, _ error) {
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	for stream.Receive() {
		all = append(all, stream.Msg())
	}
	return all, stream.Err()
}

func inSeconds(n int64) *durationpb.Duration { return &durationpb.Duration{Seconds: n} }

func standsFor(content *glassboxv1.Content, data []byte) bool {
	digest := sha256.Sum256(data)
	return content.GetSize() == uint64(len(data)) && bytes.Equal(content.GetSha256(), digest[:])
}

// sandbox is a session, with a client that may use it.
type sandbox struct {
	*apiClient
	id string
}

func (c *apiClient) sandbox(t *testing.T, request *glassboxv1.CreateSessionRequest) sandbox {
	t.Helper()
	return sandbox{c, c.create(t, request).Id}
}

func (b sandbox) get(t *testing.T) *glassboxv1.Session {
	t.Helper()
	return succeeds(b.GetSession(t.Context(), &glassboxv1.GetSessionRequest{SessionId: b.id}))(t).Session
}

func (b sandbox) destroy(t *testing.T) *glassboxv1.DestroySessionResponse {
	t.Helper()
	return succeeds(b.DestroySession(t.Context(), &glassboxv1.DestroySessionRequest{SessionId: b.id}))(t)
}

func (b sandbox) run(t *testing.T, script string) *glassboxv1.RunResponse {
	t.Helper()
	return succeeds(b.Run(t.Context(), &glassboxv1.RunRequest{SessionId: b.id, Argv: []string{"sh", "-c", script}}))(t)
}

// prints runs a script that has to succeed with exactly this output.
func (b sandbox) prints(t *testing.T, script, want string) {
	t.Helper()
	if got := b.run(t, script); string(got.Stdout) != want || got.Execution.Result.GetExitCode() != 0 {
		t.Errorf("%s\nprinted %q, want %q\n%s%v", script, got.Stdout, want, got.Stderr, got.Execution.Result)
	}
}

// start begins a script, and returns its id once it has printed something. The request may be nil.
func (b sandbox) start(t *testing.T, script string, request *glassboxv1.StartExecutionRequest) string {
	t.Helper()
	if request == nil {
		request = &glassboxv1.StartExecutionRequest{}
	}
	request.SessionId, request.Argv = b.id, []string{"sh", "-c", script}
	id := succeeds(b.StartExecution(t.Context(), request))(t).Execution.Id
	b.awaitOutput(t, id, "")
	return id
}

// awaitOutput hangs up as soon as standard output holds a phrase.
func (c *apiClient) awaitOutput(t *testing.T, execution, phrase string) {
	t.Helper()
	stream := succeeds(c.StreamOutput(t.Context(), &glassboxv1.StreamOutputRequest{ExecutionId: execution}))(t)
	defer stream.Close()
	var seen []byte
	for stream.Receive() {
		if seen = append(seen, stream.Msg().GetStdout()...); len(seen) > 0 && bytes.Contains(seen, []byte(phrase)) {
			return
		}
	}
	t.Fatalf("the output %q lacks %q: %v %v", seen, phrase, stream.Msg(), stream.Err())
}

func (c *apiClient) result(t *testing.T, execution string) *glassboxv1.Result {
	t.Helper()
	return succeeds(c.WaitExecution(t.Context(), &glassboxv1.WaitExecutionRequest{ExecutionId: execution}))(t).Execution.Result
}

func (c *apiClient) output(t *testing.T, request *glassboxv1.StreamOutputRequest) (stdout, stderr []byte, result *glassboxv1.Result) {
	t.Helper()
	for _, piece := range succeeds(received(c.StreamOutput(t.Context(), request)))(t) {
		stdout, stderr, result = append(stdout, piece.GetStdout()...), append(stderr, piece.GetStderr()...), piece.GetResult()
	}
	return stdout, stderr, result
}

func resultIs(t *testing.T, result *glassboxv1.Result, reason string, code int32, fault glassboxv1.Fault) {
	t.Helper()
	if result.GetReason() != reason || result.ExitCode == nil || result.GetExitCode() != code || result.GetFault() != fault {
		t.Errorf("the result is {%v}, want %s, exit code %d, %v", result, reason, code, fault)
	}
}

// list returns every page of a session's events, or with no id of the tenant's.
func (c *apiClient) list(t *testing.T, session string, kinds ...string) (all []*glassboxv1.Event) {
	t.Helper()
	request := &glassboxv1.ListEventsRequest{SessionId: session, Filter: &glassboxv1.EventFilter{Kinds: kinds}, PageSize: 1000}
	for {
		page := succeeds(c.ListEvents(t.Context(), request))(t)
		all, request.PageToken = append(all, page.Events...), page.NextPageToken
		if request.PageToken == "" {
			return all
		}
	}
}

// awaitEvent returns the first event of a kind that matches, once it is durable.
func (b sandbox) awaitEvent(t *testing.T, kind string, matches func(*glassboxv1.Event) bool) (found *glassboxv1.Event) {
	t.Helper()
	eventually(t, "there is a matching "+kind+" event", func() bool {
		events := b.list(t, b.id, kind)
		if i := slices.IndexFunc(events, matches); i >= 0 {
			found = events[i]
			return true
		}
		time.Sleep(200 * time.Millisecond)
		return false
	})
	return found
}

func (b sandbox) awaitLimit(t *testing.T, limit string) *glassboxv1.LimitHit {
	t.Helper()
	return b.awaitEvent(t, event.Limit, func(e *glassboxv1.Event) bool { return e.Detail.GetLimit().GetLimit() == limit }).Detail.GetLimit()
}

func (b sandbox) vm(t *testing.T) *glassboxv1.VmStart {
	t.Helper()
	return b.awaitEvent(t, event.VMStart, func(*glassboxv1.Event) bool { return true }).Detail.GetVmStart()
}

func (b sandbox) bundle(t *testing.T) (zip []byte) {
	t.Helper()
	for _, piece := range succeeds(received(b.DownloadBundle(t.Context(), &glassboxv1.DownloadBundleRequest{SessionId: b.id})))(t) {
		zip = append(zip, piece.Data...)
	}
	return zip
}

// verifyBundle checks a bundle with the host's key, and against a receipt unless that is empty.
func (s *server) verifyBundle(zip []byte, receipt string) outcome {
	arguments := []string{"verify", s.write("api.zip", string(zip)), "--key", s.write("host.pub", s.must("pubkey"))}
	if receipt != "" {
		arguments = append(arguments, "--receipt", s.write("receipt", receipt))
	}
	return s.glassbox(arguments...)
}

// leftNothing checks that a closed session's VMM, cgroups and disk are gone.
func (s *server) leftNothing(t *testing.T, b sandbox) {
	t.Helper()
	if pid := b.vm(t).HostPid; !hasEnded(pid) {
		t.Errorf("QEMU still runs as process %d", pid)
	}
	disks, _ := filepath.Glob(filepath.Join(s.data, "scratch", "*"+b.id+"*"))
	if left := append(cgroupsOf(b.id), disks...); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

type httpAnswer struct {
	status int
	header http.Header
	body   string
}

// fetch makes a plain HTTP call. Headers are names and values in turn.
func (c *apiClient) fetch(t *testing.T, method, path string, body io.Reader, headers ...string) httpAnswer {
	t.Helper()
	request := succeeds(http.NewRequestWithContext(t.Context(), method, c.url+path, body))(t)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := c.http.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return httpAnswer{response.StatusCode, response.Header, string(succeeds(io.ReadAll(response.Body))(t))}
}
