//go:build linux

package firecracker

import (
	"encoding/binary"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/proto"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func bzImage(kernel string) string {
	payload := binary.LittleEndian.AppendUint32(must(zstd.NewWriter(nil)).EncodeAll([]byte(kernel), nil), uint32(len(kernel)))
	image := make([]byte, 3*512+100)
	image[0x1f1] = 2
	copy(image[0x202:], "HdrS")
	binary.LittleEndian.PutUint32(image[0x248:], 100)
	binary.LittleEndian.PutUint32(image[0x24c:], uint32(len(payload)))
	return string(image) + string(payload) + "the decompressor"
}

func TestTheKernelIsTakenOutOfItsImage(t *testing.T) {
	image := bzImage("\x7fELF and more")
	kernel := must(unpackKernel(strings.NewReader(image)))
	defer kernel.Close()
	if got := string(must(io.ReadAll(io.NewSectionReader(kernel, 0, 100)))); got != "\x7fELF and more" {
		t.Errorf("got %q", got)
	}
	for _, bad := range []string{"", strings.Repeat("\x00", 4096), image[:len(image)-25]} {
		if _, err := unpackKernel(strings.NewReader(bad)); err == nil {
			t.Errorf("an image of %d bytes passed", len(bad))
		}
	}
}

func TestMetricsAddUpAndSkipWhatIsNoReport(t *testing.T) {
	var m metrics
	if m.sum() != nil {
		t.Error("metrics before any report")
	}
	const line = `{"utc_timestamp_ms": 1, "block_disk": {"read_bytes": 7}, "block": {"read_bytes": 10, "rate_limiter_throttled_events": 1},` +
		`"net": {"tx_bytes_count": 3, "tx_spoofed_mac_count": 2}, "vcpu": {"exit_mmio_read": 4, "exit_io_in_agg": {"min_us": 0}}}` + "\n"
	m.read(strings.NewReader(line + line[:90] + "\n" + line))
	want := &glassboxv1.VmmMetrics{DiskReadBytes: 20, DiskThrottled: 2, NetworkSentBytes: 6, Faults: 4, DeviceExits: 8}
	if !proto.Equal(m.sum(), want) {
		t.Errorf("got %v", m.sum())
	}
}
