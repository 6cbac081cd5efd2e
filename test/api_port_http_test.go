//go:build linux

package test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
)

func (l listening) route(port int) string {
	return fmt.Sprintf("/v1/sessions/%s/ports/%d/http", l.id, port)
}

// bothVersions calls over HTTP/2 and HTTP/1.1.
func (l listening) bothVersions() []*apiClient {
	return []*apiClient{l.apiClient, l.server.clientOver(&http.Transport{}, l.secret)}
}

func isSandboxed(t *testing.T, header http.Header) {
	t.Helper()
	if policy := header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "sandbox ") || strings.Contains(policy, "allow-same-origin") {
		t.Errorf("not sandboxed: %v", header)
	}
}

// onTheWire sends one request as it is written, and returns every byte of the answer.
func (l listening) onTheWire(t *testing.T, path, headers, body string) *bufio.Reader {
	t.Helper()
	conn := succeeds(net.Dial("tcp", strings.TrimPrefix(l.url, "http://")))(t)
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	succeeds(fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: api.example\r\nAuthorization: Bearer %s\r\nConnection: close\r\nContent-Length: %d\r\n%s\r\n%s",
		l.route(webPort)+path, l.secret, len(body), headers, body))(t)
	return bufio.NewReader(conn)
}

// relayed has the session's server give this response, and returns what reaches the caller.
func (l listening) relayed(t *testing.T, response string) string {
	t.Helper()
	return string(succeeds(io.ReadAll(l.onTheWire(t, "/say", "", response)))(t))
}

func (l listening) passesRequests(t *testing.T) {
	const target = "//a%2Fb/../%C3%A9/?x=1;y=%zz&x"
	for _, client := range l.bothVersions() {
		got := client.fetch(t, "PROPFIND", l.route(webPort)+target, strings.NewReader("the body"),
			"Cookie", "key="+l.secret, "Glassbox-Login", l.secret, "Sec-WebSocket-Protocol", "chat, bearer."+l.secret, "X-Own", "kept")
		for _, want := range []string{"PROPFIND " + target + " HTTP/1.1\r\n", "Host: localhost:8000\r\n", "X-Own: kept\r\n", "Protocol: chat\r\n", "the body"} {
			if !strings.Contains(got.body, want) || strings.Contains(got.body, l.secret) {
				t.Errorf("want %q and no key in:\n%s", want, got.body)
			}
		}
	}
	got := string(succeeds(io.ReadAll(l.onTheWire(t, "/", "Connection: Upgrade\r\nUpgrade: h2c\r\n", "")))(t))
	if !strings.Contains(got, "POST / HTTP/1.1") || strings.Contains(got, "h2c") {
		t.Errorf("an upgrade to HTTP/2 arrived as:\n%s", got)
	}
}

func (l listening) confinesResponses(t *testing.T) {
	var hostile string
	for name := range strings.FieldsSeq(`Set-Cookie sET-cOOKIE Clear-Site-Data Service-Worker-Allowed Strict-Transport-Security Alt-Svc NEL
		Report-To Reporting-Endpoints Glassbox-Reason WWW-Authenticate Access-Control-Allow-Origin Cache-Control Refresh X-Accel-Redirect`) {
		hostile += name + ": hostile\r\n"
	}
	const hints = "HTTP/1.1 103 Early Hints\r\nLink: <hostile>\r\n"
	got := l.relayed(t, hints+hostile+"\r\nHTTP/1.1 404 Gone\r\n"+hostile+"Set-Cookie : hostile\r\nX-Own: kept\r\n"+
		"Content-Security-Policy: sandbox allow-same-origin\r\nTrailer: Glassbox-Reason\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npage\r\n0\r\n"+hostile+"\r\n")
	responses := bufio.NewReader(strings.NewReader(got))
	for _, status := range []int{http.StatusEarlyHints, http.StatusNotFound} {
		response := succeeds(http.ReadResponse(responses, nil))(t) //nolint:bodyclose // it is in memory
		if isSandboxed(t, response.Header); response.StatusCode != status {
			t.Errorf("got %s, want %d", response.Status, status)
		}
	}
	if strings.Contains(got, "hostile") || !strings.Contains(got, "X-Own: kept") || !strings.Contains(got, "\r\npage\r\n") {
		t.Errorf("the caller got:\n%s", got)
	}

	const fine = "HTTP/1.1 200 OK\r\n\r\n"
	for _, unusable := range []string{
		"", "SSH-2.0-x\r\n", "HTTP/1.1 099 Low\r\n\r\n", strings.Repeat(hints+"\r\n", 9) + fine,
		"HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", 70<<10) + "\r\n\r\n",
		"HTTP/1.1 101 Unasked\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n",
	} {
		got := l.fetch(t, http.MethodPost, l.route(webPort)+"/say", strings.NewReader(unusable))
		if isSandboxed(t, got.header); got.header.Get("Glassbox-Reason") != "port_closed" {
			t.Errorf("%.40q came as %v", unusable, got)
		}
	}
	cut := succeeds(l.http.Post(l.url+l.route(webPort)+"/say", "", strings.NewReader("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npage\r\n")))(t) //nolint:bodyclose // next line
	defer cut.Body.Close()
	if body, err := io.ReadAll(cut.Body); err == nil {
		t.Errorf("%q passed for a whole body", body)
	}
}

func (l listening) confinesRedirects(t *testing.T) {
	const destroy = "/glassbox.v1.SessionService/DestroySession"
	for location, want := range map[string]string{
		"next?a=b#c": "/next?a=b#c", destroy: destroy, "../../../x": "/x", "http://127.0.0.1:8000": "/", `/\..\x`: "/%5C..%5Cx",
		"/%2e%2E/x": "", "//api.example/x": "", l.url + destroy: "",
	} {
		if want = "\r\nLocation: " + l.route(webPort) + want + "\r\n"; strings.HasSuffix(want, "/http\r\n") {
			want = "\r\nGlassbox-Location: " + location + "\r\n"
		}
		got := l.relayed(t, "HTTP/1.1 307 There\r\nLocation: "+location+"\r\nLocation: /second\r\n\r\n")
		if !strings.Contains(got, want) || strings.Count(got, "Location") != 1 {
			t.Errorf("want only %q in:\n%s", want, got)
		}
	}
}

func (l listening) streams(t *testing.T) {
	for _, client := range l.bothVersions() {
		body, send := io.Pipe()
		response := succeeds(client.http.Post(l.url+l.route(webPort)+"/events", "", body))(t) //nolint:bodyclose // below
		events := bufio.NewReader(response.Body)
		for _, word := range []string{"data: one", "data: two"} {
			succeeds(io.WriteString(send, word))(t)
			awaitText(t, events, word)
		}
		send.Close()
		response.Body.Close()
	}
	eventually(t, "the callers' leaving has closed their connections", func() bool { return l.unconcluded(t) == 0 })
}

func (l listening) upgrades(t *testing.T) {
	socket, response, err := websocket.Dial(t.Context(), l.url+l.route(webPort)+"/socket", //nolint:bodyclose // Dial closes it
		&websocket.DialOptions{Subprotocols: []string{"glassbox", "bearer." + l.secret}})
	if err != nil {
		t.Fatal(err)
	}
	defer socket.CloseNow() //nolint:errcheck // the test is over
	if isSandboxed(t, response.Header); strings.Contains(fmt.Sprint(response.Status, response.Header), "Cookie") || socket.Subprotocol() != "glassbox" {
		t.Errorf("the handshake was %q %v", response.Status, response.Header)
	}
	if err := socket.Write(t.Context(), websocket.MessageText, []byte("!")); err != nil {
		t.Fatal(err)
	}
	if _, got, err := socket.Read(t.Context()); !strings.HasPrefix(string(got), "!GET /socket ") || strings.Contains(string(got), l.secret) {
		t.Errorf("the server saw %q: %v", got, err)
	}
}
