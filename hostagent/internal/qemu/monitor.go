//go:build linux

package qemu

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net"

	"golang.org/x/sys/unix"
)

// monitor speaks QMP, one command at a time. The libraries for it want a path
// to dial, and a jailed QEMU has only a socket pair.
type monitor struct {
	conn       *net.UnixConn
	replies    chan message
	migrations chan string
}

type message struct {
	Greeting *struct {
		Version struct {
			QEMU struct{ Major, Minor, Micro int }
		}
	} `json:"QMP"`
	Error *struct{ Desc string }
	Event string
	Data  struct{ Status string }
}

var errMonitorClosed = errors.New("QEMU ended")

func newMonitor(conn *net.UnixConn) *monitor {
	return &monitor{conn: conn, replies: make(chan message, 1), migrations: make(chan string, 1)}
}

// listen returns when QEMU has ended. It never blocks on what QEMU sends.
func (m *monitor) listen(onEvent func(name string)) {
	defer close(m.replies)
	defer close(m.migrations)
	for lines := bufio.NewScanner(m.conn); lines.Scan(); {
		var received message
		if json.Unmarshal(lines.Bytes(), &received) != nil {
			return
		}
		switch status := received.Data.Status; {
		case received.Event == "":
			offer(m.replies, received)
		case received.Event == "MIGRATION" && (status == "completed" || status == "failed"):
			offer(m.migrations, status)
		default:
			onEvent(received.Event)
		}
	}
}

func offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}

// greet returns QEMU's version.
func (m *monitor) greet() (string, error) {
	hello := <-m.replies
	if hello.Greeting == nil {
		return "", errMonitorClosed
	}
	v := hello.Greeting.Version.QEMU
	return fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Micro), m.run("qmp_capabilities", nil)
}

type arguments = map[string]any

func (m *monitor) run(command string, with arguments, fds ...int) error {
	request, err := json.Marshal(struct {
		Execute   string    `json:"execute"`
		Arguments arguments `json:"arguments,omitempty"`
	}{command, with})
	if err != nil {
		return err
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	if _, _, err := m.conn.WriteMsgUnix(request, rights, nil); err != nil {
		return errMonitorClosed
	}
	switch reply, ok := <-m.replies; {
	case !ok:
		return errMonitorClosed
	case reply.Error != nil:
		return fmt.Errorf("QEMU refused %s: %s", command, reply.Error.Desc)
	}
	return nil
}

// migrate saves or loads the machine's state, leaving its RAM where it is.
func (m *monitor) migrate(command, uri string) error {
	err := m.run("migrate-set-capabilities", arguments{"capabilities": []arguments{
		{"capability": "x-ignore-shared", "state": true}, {"capability": "events", "state": true},
	}})
	if err != nil {
		return err
	}
	if err := m.run(command, arguments{"uri": uri}); err != nil {
		return err
	}
	if <-m.migrations != "completed" {
		return fmt.Errorf("QEMU's %s failed", command)
	}
	return nil
}
