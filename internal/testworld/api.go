package testworld

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/coder/websocket"
)

// Echo is the JSON answer to a request that no route claims. The response's
// header Echo-Authorization repeats the request's Authorization.
//
// On every name there are also these routes:
//
//	/events         server-sent events "data: 1", "data: 2", ..., one a second, without end
//	/socket         a WebSocket that sends "hello AUTHORIZATION", then returns each message
//	/redirect?to=U  status 302 to U
type Echo struct {
	Request
	// BodyBytes counts the whole body.
	BodyBytes int64
}

func echo(out http.ResponseWriter, r *http.Request, seen Request) {
	size, _ := io.Copy(io.Discard, r.Body)
	out.Header().Set("Echo-Authorization", r.Header.Get("Authorization"))
	writeJSON(out, "application/json", Echo{seen, size})
}

func writeJSON(out http.ResponseWriter, contentType string, value any) {
	out.Header().Set("Content-Type", contentType)
	_ = json.NewEncoder(out).Encode(value)
}

func (w *World) routeAPI() {
	w.Handle("GET /events", sendEvents)
	w.Handle("GET /socket", echoMessages)
	w.Handle("/redirect", redirect)
}

func redirect(out http.ResponseWriter, r *http.Request) {
	http.Redirect(out, r, r.URL.Query().Get("to"), http.StatusFound)
}

func sendEvents(out http.ResponseWriter, r *http.Request) {
	out.Header().Set("Content-Type", "text/event-stream")
	for n := 1; ; n++ {
		_, _ = fmt.Fprintf(out, "data: %d\n\n", n)
		_ = http.NewResponseController(out).Flush()
		select {
		case <-r.Context().Done():
			return
		case <-time.After(time.Second):
		}
	}
}

func echoMessages(out http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(out, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = socket.CloseNow() }()
	socket.SetReadLimit(-1)
	kind, message := websocket.MessageText, []byte("hello "+r.Header.Get("Authorization"))
	for err == nil && socket.Write(r.Context(), kind, message) == nil {
		kind, message, err = socket.Read(r.Context())
	}
}
