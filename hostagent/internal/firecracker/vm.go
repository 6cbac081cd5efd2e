//go:build linux

package firecracker

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/glassbox/glassbox/collectors/hypervisor"
	"github.com/glassbox/glassbox/hostagent/internal/machine"
	"github.com/glassbox/glassbox/internal/guestwire"
	"github.com/glassbox/glassbox/internal/jail"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

type vm struct {
	spec     machine.Spec
	runtime  *glassboxv1.Runtime
	process  *jail.Process
	api      *api
	channels map[guestwire.Channel]net.Conn
	network  net.Conn
	// saved is where a booted machine writes its state. A restored one has none.
	saved *os.File

	metrics               metrics
	console, log          machine.Tail
	requested, diskFailed atomic.Bool
	// done is closed once the process has ended and all it wrote has been read.
	done chan struct{}
}

func (m *vm) Runtime() *glassboxv1.Runtime { return m.runtime }

func (m *vm) Channel(channel guestwire.Channel) net.Conn { return m.channels[channel] }

func (m *vm) Network() net.Conn { return m.network }

func (m *vm) LimitCPU(millis uint32) (bool, error) { return m.process.LimitCPU(millis) }

func (m *vm) Describe() *glassboxv1.VmStart {
	return &glassboxv1.VmStart{
		HostPid: uint32(m.process.PID), HostUid: uint32(m.process.UID), RamBytes: m.spec.RAMBytes, Vcpus: uint32(m.spec.CPUs),
	}
}

func (m *vm) Usage() (*glassboxv1.ResourceUse, time.Duration) {
	usage := m.process.Usage()
	return &glassboxv1.ResourceUse{
		WallTime: durationpb.New(usage.Wall), CpuTime: durationpb.New(usage.CPU),
		PeakMemoryBytes: usage.PeakMemoryBytes, DiskWrittenBytes: usage.WrittenBytes, Vmm: m.metrics.sum(),
	}, usage.Throttled
}

func (m *vm) Done() <-chan struct{} { return m.done }

func (m *vm) Ending() hypervisor.Ending {
	status, _ := m.process.State().Sys().(syscall.WaitStatus)
	ending := hypervisor.Ending{DiskFailed: m.diskFailed.Load(), Console: m.console, Stderr: m.log}
	if status.Signaled() {
		ending.Signal = int(status.Signal())
		ending.Requested = m.requested.Load() && !ending.DiskFailed
	} else {
		// Firecracker leaves with 0 only when the guest resets.
		ending.Code = status.ExitStatus()
		ending.Panicked = ending.Code == 0
	}
	return ending
}

func (m *vm) Save(ctx context.Context, state io.Writer) error {
	if m.saved == nil {
		return errors.New("a restored machine cannot be saved: its memory file is shared")
	}
	defer context.AfterFunc(ctx, m.process.Kill)()
	if err := m.api.send(pause, createSnapshot); err != nil {
		return err
	}
	_, err := io.Copy(state, m.saved)
	return err
}

func (m *vm) Close() error {
	select {
	case <-m.process.Done():
	default:
		m.requested.Store(true)
		m.takeLastMetrics()
	}
	err := m.process.Close()
	<-m.done
	if m.api != nil {
		m.api.conn.Close()
	}
	for _, conn := range m.channels {
		conn.Close()
	}
	m.network.Close()
	if m.saved != nil {
		m.saved.Close()
	}
	return err
}

// takeLastMetrics asks for what Firecracker would report only at the next full minute.
func (m *vm) takeLastMetrics() {
	if len(m.channels) == 0 {
		return
	}
	_ = m.api.conn.SetDeadline(time.Now().Add(time.Second))
	_ = m.api.send(flushMetrics) // a VMM that is stuck is killed all the same
}
