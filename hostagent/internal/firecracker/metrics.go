//go:build linux

package firecracker

import (
	"bufio"
	"encoding/json"
	"io"
	"sync"

	"google.golang.org/protobuf/proto"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// report is a line of Firecracker's metrics. Each count is since the line before.
type report struct {
	Block struct {
		Read      uint64 `json:"read_bytes"`
		Written   uint64 `json:"write_bytes"`
		Throttled uint64 `json:"rate_limiter_throttled_events"`
		Invalid   uint64 `json:"invalid_reqs_count"`
		Failed    uint64 `json:"execute_fails"`
	}
	Net struct {
		Received         uint64 `json:"rx_bytes_count"`
		Sent             uint64 `json:"tx_bytes_count"`
		ReceiveThrottled uint64 `json:"rx_rate_limiter_throttled"`
		SendThrottled    uint64 `json:"tx_rate_limiter_throttled"`
		Malformed        uint64 `json:"tx_malformed_frames"`
		Spoofed          uint64 `json:"tx_spoofed_mac_count"`
	}
	Vsock struct {
		Received uint64 `json:"rx_bytes_count"`
		Sent     uint64 `json:"tx_bytes_count"`
	}
	VCPU struct {
		PortIn    uint64 `json:"exit_io_in"`
		PortOut   uint64 `json:"exit_io_out"`
		MMIORead  uint64 `json:"exit_mmio_read"`
		MMIOWrite uint64 `json:"exit_mmio_write"`
		Failures  uint64 `json:"failures"`
	}
}

// metrics sums Firecracker's reports. It is safe for concurrent use.
type metrics struct {
	mu    sync.Mutex
	total *glassboxv1.VmmMetrics
}

// read returns at the end of reports, or at a line far longer than any report.
func (m *metrics) read(reports io.Reader) {
	for lines := bufio.NewScanner(reports); lines.Scan(); {
		var r report
		if json.Unmarshal(lines.Bytes(), &r) == nil {
			m.add(r)
		}
	}
}

func (m *metrics) add(r report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.total == nil {
		m.total = &glassboxv1.VmmMetrics{}
	}
	t := m.total
	t.DiskReadBytes += r.Block.Read
	t.DiskWrittenBytes += r.Block.Written
	t.DiskThrottled += r.Block.Throttled
	t.NetworkReceivedBytes += r.Net.Received
	t.NetworkSentBytes += r.Net.Sent
	t.NetworkThrottled += r.Net.ReceiveThrottled + r.Net.SendThrottled
	t.ChannelReceivedBytes += r.Vsock.Received
	t.ChannelSentBytes += r.Vsock.Sent
	t.DeviceExits += r.VCPU.PortIn + r.VCPU.PortOut + r.VCPU.MMIORead + r.VCPU.MMIOWrite
	t.Faults += r.Block.Invalid + r.Block.Failed + r.Net.Malformed + r.Net.Spoofed + r.VCPU.Failures
}

// sum is nil before the first report.
func (m *metrics) sum() *glassboxv1.VmmMetrics {
	m.mu.Lock()
	defer m.mu.Unlock()
	return proto.CloneOf(m.total)
}
