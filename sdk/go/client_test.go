package glassbox_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	api "github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
	glassbox "github.com/glassbox/glassbox/sdk/go"
)

// These tests script what a real server will not do on demand: drop a
// connection, or lie. The tests in /test use the client against the real one.

func clientOf(t *testing.T, handler http.Handler) *glassbox.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := glassbox.New(glassbox.Config{URL: server.URL, APIKey: " secret\r\n", Attempts: 3})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func drop() { panic(http.ErrAbortHandler) }

func refusal(reason string, delay time.Duration) error {
	err := connect.NewError(connect.CodeResourceExhausted, errors.New("no room"))
	detail, _ := connect.NewErrorDetail(&v1.ErrorInfo{Reason: reason, Fault: v1.Fault_FAULT_PLATFORM, RetryDelay: durationpb.New(delay)})
	err.AddDetail(detail)
	return err
}

func TestCreateRepeatsOneKeyAfterADropAndWaitsAsTold(t *testing.T) {
	const delay = 500 * time.Millisecond
	keys, times := make(chan string, 3), make(chan time.Time, 3)
	client := clientOf(t, connect.NewUnaryHandlerSimple(api.SessionServiceCreateSessionProcedure,
		func(ctx context.Context, request *v1.CreateSessionRequest) (*v1.CreateSessionResponse, error) {
			keys <- request.IdempotencyKey
			times <- time.Now()
			switch len(keys) {
			case 1:
				return nil, refusal("host_at_capacity", delay)
			case 2:
				drop()
			}
			call, _ := connect.CallInfoForHandlerContext(ctx)
			return &v1.CreateSessionResponse{Receipt: call.RequestHeader().Get("Authorization")}, nil
		}))
	created, err := client.CreateSession(t.Context(), nil)
	if err != nil || created.Receipt != "Bearer secret" {
		t.Fatal(created, err)
	}
	if first := <-keys; first == "" || first != <-keys || first != <-keys {
		t.Error("the attempts did not share one key")
	}
	if refused := <-times; (<-times).Sub(refused) < delay {
		t.Error("it came back before the retry delay")
	}
}

func TestARefusalIsTypedAndRepeatedOnlyWithADelay(t *testing.T) {
	for delay, want := range map[time.Duration]int32{0: 1, time.Millisecond: 3} {
		var calls atomic.Int32
		client := clientOf(t, connect.NewUnaryHandlerSimple(api.SessionServiceCreateSessionProcedure,
			func(context.Context, *v1.CreateSessionRequest) (*v1.CreateSessionResponse, error) {
				calls.Add(1)
				return nil, refusal("full", delay)
			}))
		_, err := client.CreateSession(t.Context(), nil)
		failure, ok := errors.AsType[*glassbox.Error](err)
		if !ok || failure.Reason != "full" || failure.Fault != v1.Fault_FAULT_PLATFORM || failure.RetryDelay != delay ||
			connect.CodeOf(err) != connect.CodeResourceExhausted || calls.Load() != want {
			t.Errorf("delay %v: %d calls gave %#v", delay, calls.Load(), err)
		}
	}
}

func TestACallThatMayHaveRunIsNotRepeated(t *testing.T) {
	var calls atomic.Int32
	client := clientOf(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1); drop() }))
	if _, err := client.Exec(t.Context(), &v1.StartExecutionRequest{}, nil, nil); glassbox.Reason(err) != glassbox.ReasonUnreachable || calls.Load() != 1 {
		t.Errorf("%d calls gave %v", calls.Load(), err)
	}
}

func TestAStreamThatNeverAnswersIsAnError(t *testing.T) {
	client := clientOf(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { drop() }))
	path := filepath.Join(t.TempDir(), "file")
	if err := client.SaveBundle(t.Context(), "id", path); glassbox.Reason(err) != glassbox.ReasonUnreachable {
		t.Errorf("SaveBundle: %v", err)
	}
	if left, _ := os.ReadDir(filepath.Dir(path)); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	if err := client.Upload(t.Context(), "id", "client.go", "/a"); glassbox.Reason(err) != glassbox.ReasonUnreachable {
		t.Errorf("Upload: %v", err)
	}
	if _, err := client.Output(t.Context(), "id", nil, nil); glassbox.Reason(err) != glassbox.ReasonUnreachable {
		t.Errorf("Output: %v", err)
	}
}

func TestOutputResumesFromItsOffsets(t *testing.T) {
	const out, errs = "abcd", "XY"
	client := clientOf(t, connect.NewServerStreamHandlerSimple(api.ExecutionServiceStreamOutputProcedure,
		func(_ context.Context, at *v1.StreamOutputRequest, stream *connect.ServerStream[v1.StreamOutputResponse]) error {
			next := &v1.StreamOutputResponse{StdoutOffset: at.StdoutOffset, StderrOffset: at.StderrOffset}
			switch {
			case int(at.StderrOffset) < len(errs):
				next.Output = &v1.StreamOutputResponse_Stderr{Stderr: []byte{errs[at.StderrOffset]}}
				next.StderrOffset++
			case int(at.StdoutOffset) < len(out):
				next.Output = &v1.StreamOutputResponse_Stdout{Stdout: []byte{out[at.StdoutOffset]}}
				next.StdoutOffset++
			default:
				next.Output = &v1.StreamOutputResponse_Result{Result: &v1.Result{Reason: "exited"}}
				return stream.Send(next)
			}
			defer drop()
			return stream.Send(next)
		}))
	var stdout, stderr strings.Builder
	result, err := client.Output(t.Context(), "id", &stdout, &stderr)
	if err != nil || result.Reason != "exited" || stdout.String() != out || stderr.String() != errs {
		t.Errorf("got %q, %q, %v, %v", &stdout, &stderr, result, err)
	}
}

func TestFollowedEventsComeOnceAcrossDrops(t *testing.T) {
	client := clientOf(t, connect.NewServerStreamHandlerSimple(api.AuditServiceFollowEventsProcedure,
		func(_ context.Context, request *v1.FollowEventsRequest, stream *connect.ServerStream[v1.FollowEventsResponse]) error {
			if request.FromSeq < 4 {
				defer drop()
			}
			return stream.Send(&v1.FollowEventsResponse{Events: []*v1.Event{{Seq: request.FromSeq}, {Seq: request.FromSeq + 1}}})
		}))
	var seen []uint64
	for event, err := range client.FollowEvents(t.Context(), &v1.FollowEventsRequest{}) {
		if err != nil {
			t.Fatal(err)
		}
		seen = append(seen, event.Seq)
	}
	if !slices.Equal(seen, []uint64{0, 1, 2, 3, 4, 5}) {
		t.Errorf("got %v", seen)
	}
}

func TestABadSetupSaysWhatIsWrong(t *testing.T) {
	t.Setenv("GLASSBOX_API_KEY", "")
	for want, config := range map[string]glassbox.Config{
		"no API key":       {URL: "http://server.example"},
		"not a server's":   {URL: "localhost:7465", APIKey: "key"},
		"stray characters": {URL: "http://server.example", APIKey: "Bearer key"},
	} {
		if _, err := glassbox.New(config); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if _, err := clientOf(t, http.NotFoundHandler()).CreateSession(t.Context(), nil); !strings.Contains(fmt.Sprint(err), "does not answer as a Glassbox server") {
		t.Errorf("another kind of server gave %v", err)
	}
}
