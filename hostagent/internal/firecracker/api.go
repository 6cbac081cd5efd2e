//go:build linux

package firecracker

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
)

// api speaks to one Firecracker over the one connection made at its start, so
// nothing is dialled for it once a guest has run. A call ends when the VMM does.
type api struct {
	mu      sync.Mutex
	conn    net.Conn
	replies *bufio.Reader
	// budget bounds each reply, its header too.
	budget io.LimitedReader
}

// request is one call of the API.
type request struct {
	method, path string
	body         object
}

type object = map[string]any

const maxReply = 64 << 10

var errEnded = errors.New("the VMM ended")

func newAPI(conn net.Conn) *api {
	a := &api{conn: conn, budget: io.LimitedReader{R: conn}}
	a.replies = bufio.NewReader(&a.budget)
	return a
}

// send makes the calls in order, up to the first that fails.
func (a *api) send(requests ...request) error {
	for _, r := range requests {
		if _, err := a.call(r); err != nil {
			return err
		}
	}
	return nil
}

func (a *api) version() (string, error) {
	body, err := a.call(getVersion)
	if err != nil {
		return "", err
	}
	var reply struct {
		Version string `json:"firecracker_version"`
	}
	err = json.Unmarshal(body, &reply)
	return reply.Version, err
}

func (a *api) call(r request) ([]byte, error) {
	var body []byte
	if r.body != nil {
		var err error
		if body, err = json.Marshal(r.body); err != nil {
			return nil, err
		}
	}
	message, err := http.NewRequest(r.method, "http://localhost"+r.path, bytes.NewReader(body)) //nolint:noctx // only written out
	if err != nil {
		return nil, err
	}
	message.Header.Set("Content-Type", "application/json")

	a.mu.Lock()
	defer a.mu.Unlock()
	a.budget.N = maxReply
	if err := message.Write(a.conn); err != nil {
		return nil, fmt.Errorf("%w before %s %s", errEnded, r.method, r.path)
	}
	reply, err := http.ReadResponse(a.replies, message)
	if err == nil {
		defer reply.Body.Close()
		body, err = io.ReadAll(reply.Body)
	}
	if err != nil {
		return nil, fmt.Errorf("no answer to %s %s: %w", r.method, r.path, err)
	}
	if reply.StatusCode != http.StatusOK && reply.StatusCode != http.StatusNoContent {
		fault := struct {
			Message string `json:"fault_message"`
		}{reply.Status}
		_ = json.Unmarshal(body, &fault) // the status stands
		return nil, fmt.Errorf("the VMM refused %s %s: %.1000s", r.method, r.path, fault.Message)
	}
	return body, nil
}
