//go:build linux

package firecracker

import (
	"net"
	"os"
	"time"

	"github.com/glassbox/glassbox/hostagent/internal/machine"
	"github.com/glassbox/glassbox/internal/guestwire"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

type vm struct {
	machine.VMM
	runtime  *glassboxv1.Runtime
	api      *api
	channels map[guestwire.Channel]net.Conn
	network  net.Conn
	watcher  machine.Watcher
	// state is where a snapshot goes, but for memory.
	state *os.File
	// A restored machine's memory was that of began, and goes to merged. Like state, they are on no disk.
	began, merged *os.File

	metrics metrics
}

func (m *vm) Runtime() *glassboxv1.Runtime { return m.runtime }

func (m *vm) Channel(channel guestwire.Channel) net.Conn { return m.channels[channel] }

func (m *vm) Network() net.Conn { return m.network }

func (m *vm) Usage() (*glassboxv1.ResourceUse, time.Duration) {
	use, throttled := m.VMM.Usage()
	use.Vmm = m.metrics.sum()
	return use, throttled
}

func (m *vm) Close() error {
	select {
	case <-m.Process.Done():
	default:
		m.Requested.Store(true)
		m.takeLastMetrics()
	}
	err := m.Process.Close()
	<-m.Drained
	if m.api != nil {
		m.api.conn.Close()
	}
	for _, conn := range m.channels {
		conn.Close()
	}
	m.network.Close()
	m.closeFiles()
	return err
}

func (m *vm) closeFiles() {
	for _, file := range []*os.File{m.state, m.began, m.merged} {
		file.Close() // fails, harmlessly, for one that the machine lacks
	}
}

// takeLastMetrics asks for what Firecracker would report only at the next full minute.
func (m *vm) takeLastMetrics() {
	if len(m.channels) == 0 {
		return
	}
	_ = m.api.conn.SetDeadline(time.Now().Add(time.Second))
	_ = m.api.send(flushMetrics) // a VMM that is stuck is killed all the same
}
