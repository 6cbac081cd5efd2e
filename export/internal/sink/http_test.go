package sink

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// handler is a mock receiver, given the whole request.
type handler func(w http.ResponseWriter, request *http.Request, body []byte)

func (h handler) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if body, err := io.ReadAll(request.Body); err == nil {
		h(w, request, body)
	}
}

func serve(t *testing.T, h handler) (url string) {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

// serveAt returns a receiver for surviveOutage.
func serveAt(t *testing.T, address string, h handler) func() func() {
	return func() func() {
		listener, err := net.Listen("tcp", address)
		check(t, err)
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: h}}
		server.Start()
		t.Cleanup(server.Close)
		return server.Close
	}
}

func reply(w http.ResponseWriter, status int, format string, arguments ...any) {
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, format, arguments...)
}

var httpSinks = []string{
	"splunk: {url: %q, token: TOKEN}",
	"elasticsearch: {url: %q, api_key: TOKEN}",
	"otlp: {url: %q, headers: {Authorization: TOKEN}}",
	"webhook: {url: %q, secret: TOKEN}",
}

func TestAFaultOfTheSettingsSetsNothingAsideAndRevealsNoCredential(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request, []byte) { t.Error("a redirect was followed") })
	for _, settings := range httpSinks {
		for _, status := range []int{301, 307, 400, 401, 403, 404, 413, 422, 500, 503} {
			r := newRig(t, settings, serve(t, func(w http.ResponseWriter, _ *http.Request, _ []byte) {
				w.Header().Set("Location", elsewhere)
				reply(w, status, "\x1b[2J\nno such token: %s", token)
			}))
			r.execs(5)
			wantError(t, r.once(), fmt.Sprint("answered ", status))
			if got := r.status(); got.Cursor != "" || got.SetAside != 0 || !got.Delivered.IsZero() || !strings.Contains(got.Error, `\x1b[2J\nno such token: [hidden]`) {
				t.Errorf("%s: %+v", settings, got)
			}
		}
	}
}

func TestAPageThatIsNoAnswerConfirmsNothing(t *testing.T) {
	for _, settings := range httpSinks[:3] {
		r := newRig(t, settings, serve(t, func(w http.ResponseWriter, _ *http.Request, _ []byte) { reply(w, 200, "<html>Log in</html>") }))
		r.execs(1)
		wantError(t, r.once(), "Log in")
	}
}

func TestAURLsPathAndQueryStayOutOfErrors(t *testing.T) {
	r := newRig(t, "webhook: {url: 'http://%s/%s?key=%[2]s', secret: TOKEN}", freeAddress(t), "hunter2")
	r.execs(1)
	err := r.once()
	if wantError(t, err, "refused"); strings.Contains(err.Error(), "hunter2") {
		t.Error(err)
	}
}

func TestRetryAfterIsHonouredBeyondMaxBackoff(t *testing.T) {
	var first atomic.Pointer[time.Time]
	r := newRig(t, httpSinks[3], serve(t, func(w http.ResponseWriter, _ *http.Request, _ []byte) {
		if now := time.Now(); first.CompareAndSwap(nil, &now) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		} else if waited := now.Sub(*first.Load()); waited < time.Second {
			t.Errorf("waited only %s", waited)
		}
	}))
	r.execs(1)
	check(t, r.once())
}

// hook verifies with the specification's own library.
func hook(t *testing.T, in *inbox) handler {
	verifier, err := standardwebhooks.NewWebhook(token)
	check(t, err)
	return func(w http.ResponseWriter, request *http.Request, body []byte) {
		var payload struct{ Data []json.RawMessage }
		switch {
		case verifier.Verify(body, request.Header) != nil || json.Unmarshal(body, &payload) != nil:
			reply(w, 400, "bad signature")
		case len(body) > 100_000:
			t.Errorf("a request of %d bytes", len(body))
		case bytes.Contains(body, []byte("poison")):
			reply(w, 422, "no poison")
		default:
			for _, line := range payload.Data {
				in.keep(t, line)
			}
		}
	}
}

func TestWebhookSurvivesAnOutage(t *testing.T) {
	t.Parallel()
	in, address := &inbox{}, freeAddress(t)
	newRig(t, httpSinks[3], "http://"+address).surviveOutage(in, 100_000, serveAt(t, address, hook(t, in)))
}

func TestWebhookFindsTheRefusedEventsOnceItsSecretIsRight(t *testing.T) {
	in := &inbox{}
	r := newRig(t, httpSinks[3], serve(t, hook(t, in)))
	first := r.exec("poison")
	r.execs(30)
	last := r.exec("poison")
	wrong := "whsec_" + strings.Repeat("A", 32)
	r.setToken(wrong)
	r.start()
	r.await("a failure", func() bool { return strings.Contains(r.status().Error, "bad signature") })
	r.setToken(wrong + " " + token)
	r.awaitCaughtUp()
	r.wantAll(in, first, last)
	if reasons := r.setAside(); len(reasons) != 2 || !strings.Contains(reasons[first], "no poison") || r.status().SetAside != 2 {
		t.Errorf("%v, %+v", reasons, r.status())
	}
}

func TestAWebhooksIDStandsForItsContent(t *testing.T) {
	ids := make(chan string, 10)
	r := newRig(t, "format: cef, "+httpSinks[3], serve(t, func(w http.ResponseWriter, request *http.Request, body []byte) {
		var payload struct{ Data []string }
		if err := json.Unmarshal(body, &payload); err != nil || len(payload.Data) != 1 || !strings.HasPrefix(payload.Data[0], "CEF:") {
			t.Errorf("%s: %v", body, err)
		}
		if ids <- request.Header.Get("Webhook-Id"); len(ids) == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	for range 2 {
		r.exec(hostile)
		check(t, r.once())
	}
	if first, retry, next := <-ids, <-ids, <-ids; first != retry || next == first {
		t.Errorf("ids %s, %s and %s", first, retry, next)
	}
}

func TestALowerLimitIsMetBySmallerRequestsAndByCutting(t *testing.T) {
	in := &inbox{}
	accept := hook(t, in)
	r := newRig(t, httpSinks[3], serve(t, func(w http.ResponseWriter, request *http.Request, body []byte) {
		if len(body) > 10_000 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		} else {
			accept(w, request, body)
		}
	}))
	r.execs(200)
	large := r.exec(strings.Repeat("x", 50_000))
	r.execs(200)
	check(t, r.once())
	if r.wantAll(in); !in.get(large).cut || in.get(r.events[0].Hash.String()).cut {
		t.Errorf("got %+v", in.get(large))
	}
}

func TestOTLPPartialSuccessIsRecordedAndNotRetried(t *testing.T) {
	for contentType, answer := range map[string]string{
		"application/x-protobuf": "\x0a\x0b\x08\x02\x12\x07too old",
		"application/json":       `{"partialSuccess":{"rejectedLogRecords":"2","errorMessage":"too old"}}`,
	} {
		var requests atomic.Int64
		r := newRig(t, httpSinks[2], serve(t, func(w http.ResponseWriter, request *http.Request, _ []byte) {
			if requests.Add(1); request.URL.Path != "/otlp/v1/logs" || request.Header.Get("Authorization") != token {
				t.Errorf("asked %s", request.URL)
			}
			w.Header().Set("Content-Type", contentType)
			reply(w, 200, "%s", answer)
		})+"/otlp/")
		r.execs(5)
		check(t, r.once())
		if reasons := r.setAside(); requests.Load() != 1 || r.status().SetAside != 2 || len(reasons) != 5 ||
			!strings.HasSuffix(reasons[r.events[0].Hash.String()], "rejected 2 of 5 records: too old") {
			t.Errorf("%d requests, %+v, %v", requests.Load(), r.status(), reasons)
		}
	}
}

func TestOTLPBadDataIsNarrowedToItsRecord(t *testing.T) {
	r := newRig(t, httpSinks[2], serve(t, func(w http.ResponseWriter, _ *http.Request, body []byte) {
		if w.Header().Set("Content-Type", "application/x-protobuf"); bytes.Contains(body, []byte("poison")) {
			reply(w, 400, "\x08\x03\x12\x09no poison")
		}
	}))
	r.execs(5)
	bad := r.exec("poison")
	check(t, r.once())
	if reasons := r.setAside(); len(reasons) != 1 || !strings.HasSuffix(reasons[bad], "Bad Request: no poison") {
		t.Error(reasons)
	}
}
