//go:build linux

package gateway

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// explain answers in place of the server, in the places that each client shows
// to its user: pip and apt the status line, npm a JSON field, and most the body.
func explain(w http.ResponseWriter, r *http.Request, status int, reason, rule string) {
	quoted := strconv.QuoteToASCII("Glassbox: " + text(reason))
	line := strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `'`)
	header, body := http.Header{"Content-Type": {"text/plain"}, "Cache-Control": {"no-store"}}, []byte(line+"\n")
	if rule != "" {
		header.Set("Glassbox-Rule", rule)
	}
	switch agent := r.UserAgent(); {
	case strings.HasPrefix(agent, "npm/"):
		header.Set("Content-Type", "application/json")
		body, _ = json.Marshal(map[string]string{"error": line}) // strings always encode
	case strings.HasPrefix(agent, "uv/"):
		header.Set("Content-Type", "application/problem+json")
		body, _ = json.Marshal(map[string]string{"detail": line})
	case strings.HasPrefix(agent, "pip/") && strings.Contains(r.Header.Get("Accept"), "text/html"):
		// pip hides every failure to fetch an index, but warns of a type that it does not know.
		status = http.StatusOK
		header.Set("Content-Type", line)
	}

	const patience = 5 * time.Second
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(patience)) // it cannot fail
	// net/http cannot give a status line other words.
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		for name, values := range header {
			w.Header()[name] = values
		}
		w.WriteHeader(status)
		_, _ = w.Write(body)
		return
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	response := http.Response{
		Status: fmt.Sprint(status, " ", line), StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Request: r, Close: true,
		Header: header, Body: io.NopCloser(strings.NewReader(string(body))), ContentLength: int64(len(body)),
	}
	if response.Write(conn) == nil && closeWrite(conn) == nil {
		// Closing on a request that is still arriving would reset the answer away.
		_, _ = io.CopyN(io.Discard, conn, 1<<20)
	}
}
