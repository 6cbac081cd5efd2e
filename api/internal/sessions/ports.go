//go:build linux

package sessions

import (
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/coder/websocket"

	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/internal/tunnel"
)

// dial connects to the port that a request names, for as long as the request lasts.
func (s *Service) dial(r *http.Request) (*hostagent.Connection, uint16, error) {
	port, err := strconv.ParseUint(r.PathValue("port"), 10, 16)
	if err != nil || port == 0 {
		return nil, 0, problem.Invalid.Errorf("port: write a number from 1 to 65535")
	}
	live, err := s.running(r.Context(), r.PathValue("id"))
	if err != nil {
		return nil, 0, err
	}
	server, err := live.Dial(r.Context(), uint16(port))
	return server, uint16(port), explainPort(err)
}

func explainPort(err error) error {
	switch {
	case errors.Is(err, hostagent.ErrPortClosed):
		return problem.PortClosed.Errorf("%v", err)
	case errors.Is(err, hostagent.ErrTooManyConnections):
		return problem.RateLimited.Errorf("%v", err)
	}
	return explain(err)
}

func wantsWebSocket(r *http.Request) bool {
	return strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
}

// ServeTunnel carries one TCP connection to a session's port over a WebSocket.
func (s *Service) ServeTunnel(w http.ResponseWriter, r *http.Request) error {
	if !wantsWebSocket(r) {
		return problem.Invalid.Errorf("a tunnel is a WebSocket; for plain HTTP, use the port's /http/ route")
	}
	server, _, err := s.dial(r)
	if err != nil {
		return err
	}
	defer server.Close()
	// Any origin will do: the key is sent on purpose, never as a cookie.
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{tunnel.Subprotocol}, InsecureSkipVerify: true})
	if err != nil {
		return nil //nolint:nilerr // Accept has answered
	}
	client := tunnel.New(socket)
	tunnel.Join(client, server, func(failure error) {
		server.Close()
		client.Finish(failure)
	})
	return nil
}
