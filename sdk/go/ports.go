package glassbox

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"connectrpc.com/connect"
	"github.com/coder/websocket"
	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/tunnel"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// PortConn is a TCP connection to a server in a session.
//
// Read returns io.EOF only if the server closed its half; a connection that was
// cut gives another error. Close abandons what is under way, so to be sure that
// all arrives, call CloseWrite and read to the end first. A write that passes
// its deadline ends the connection.
type PortConn interface {
	net.Conn
	// CloseWrite gives the server the end of its input. Reading goes on.
	CloseWrite() error
}

// DialPort connects to a port on a session's loopback. As with a [net.Dialer],
// ctx bounds only the connecting. If nothing listens, the reason is "port_closed".
func (c *Client) DialPort(ctx context.Context, sessionID string, port uint16) (PortConn, error) {
	route := fmt.Sprintf("%s/v1/sessions/%s/ports/%d/tunnel", strings.TrimRight(c.server.String(), "/"), url.PathEscape(sessionID), port)
	options := &websocket.DialOptions{HTTPClient: c.web, HTTPHeader: http.Header{"Authorization": {"Bearer " + c.key}}}
	for retries := (retrier{attempts: c.attempts}); ; {
		socket, response, err := websocket.Dial(ctx, route, options) //nolint:bodyclose // Dial closes it
		if err == nil {
			return tunnel.New(socket), nil
		}
		if response == nil {
			return nil, explain(ctx, c.server.Redacted(), connect.NewError(connect.CodeUnavailable, err))
		}
		if err := retries.wait(ctx, explain(ctx, c.server.Redacted(), refusal(response))); err != nil {
			return nil, err
		}
	}
}

// refusal reads the error of a plain HTTP route, which is a unary Connect call's.
func refusal(response *http.Response) *connect.Error {
	var body struct {
		Code    connect.Code
		Message string
		Details []struct{ Value string }
	}
	if json.NewDecoder(response.Body).Decode(&body) != nil {
		// Only the start of a long body is kept.
		body.Code, body.Message = connect.CodeUnknown, response.Status
	}
	failure := connect.NewError(body.Code, errors.New(body.Message))
	info := &glassboxv1.ErrorInfo{Reason: response.Header.Get("Glassbox-Reason")}
	if len(body.Details) > 0 {
		value, _ := base64.RawStdEncoding.DecodeString(body.Details[0].Value)
		_ = proto.UnmarshalOptions{Merge: true}.Unmarshal(value, info) // the header's reason is enough
	}
	if detail, err := connect.NewErrorDetail(info); err == nil && info.GetReason() != "" {
		failure.AddDetail(detail)
	}
	return failure
}
