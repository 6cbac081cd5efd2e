//go:build linux

package sensor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/collectors/guestkernel/internal/bpf"
	"github.com/glassbox/glassbox/collectors/guestkernel/internal/wire"
)

// thawBytes leaves the host a full window to work on while the workload restarts.
const thawBytes = wire.Window

// ring reads the kernel's ring in place. Unlike the usual readers it frees a
// record only when told to, so the ring is also the store of what must be re-sent.
type ring struct {
	// data maps the ring twice over, so that no record wraps.
	data            []byte
	freed, reserved *atomic.Uint64
	control         *bpf.SensorControlBlock
	// woken is signalled when there may be something to send.
	woken chan struct{}

	mu      sync.Mutex
	freezer *os.File
	// failure is why the freezer does not work. Hooks still refuse without it.
	failure error
}

func openRing(m *ebpf.Map, control *bpf.SensorControlBlock, cgroup string) (*ring, error) {
	page := os.Getpagesize()
	consumer, err := unix.Mmap(m.FD(), 0, page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	producer, err := unix.Mmap(m.FD(), int64(page), page+2*bpf.RingBytes, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	r := &ring{
		data: producer[page:], control: control, woken: make(chan struct{}, 1),
		freed: (*atomic.Uint64)(unsafe.Pointer(&consumer[0])), reserved: (*atomic.Uint64)(unsafe.Pointer(&producer[0])),
	}
	// Forget the heartbeats of the proof.
	r.freed.Store(r.reserved.Load())
	if r.freezer, err = os.OpenFile(filepath.Join(cgroup, "cgroup.freeze"), os.O_WRONLY, 0); err != nil {
		return nil, err
	}
	fd, err := unix.FcntlInt(uintptr(m.FD()), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, err
	}
	// The runtime's poller is edge-triggered, as a ring that is seldom empty needs.
	wakeups, err := os.NewFile(uintptr(fd), "ring").SyscallConn()
	if err != nil {
		return nil, err
	}
	// This runs for the life of the guest: the workload must be frozen in time
	// even while no host is connected, or a write to it is stuck.
	go func() {
		err := wakeups.Read(func(uintptr) bool {
			r.regulate()
			r.wake()
			return false
		})
		r.mu.Lock()
		defer r.mu.Unlock()
		r.failure = errors.Join(r.failure, err)
	}()
	return r, nil
}

func (r *ring) wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

// wakeAt asks the kernel for a wake-up with the first record past position.
func (r *ring) wakeAt(position uint64) { atomic.StoreUint64(&r.control.WakeAt, position) }

// records returns the finished records from position on: as many as fit in limit,
// and at least one if there is any.
func (r *ring) records(position uint64, limit int) []byte {
	data := r.data[position%uint64(bpf.RingBytes):][:r.reserved.Load()-position]
	end := 0
	for end < len(data) {
		length := atomic.LoadUint32((*uint32)(unsafe.Pointer(&data[end])))
		next := end + wire.RingBytes(length)
		if length&wire.RingBusy != 0 || end > 0 && next > limit {
			break
		}
		end = next
	}
	return data[:end]
}

// free lets the kernel reuse all before position.
func (r *ring) free(position uint64) {
	r.freed.Store(position)
	r.regulate()
}

// regulate freezes or thaws the workload to suit the backlog.
func (r *ring) regulate() {
	r.mu.Lock()
	defer r.mu.Unlock()
	freed := r.freed.Load()
	backlog := int(r.reserved.Load() - freed)
	var frozen uint32
	switch was := atomic.LoadUint32(&r.control.Frozen) == 1; {
	case !was && backlog >= bpf.FreezeBytes:
		frozen = 1
		atomic.AddUint64(&r.control.Stalls, 1)
	case was && backlog <= thawBytes:
	default:
		return
	}
	if _, err := r.freezer.Write([]byte{'0' + byte(frozen)}); err != nil {
		r.failure = fmt.Errorf("freeze or thaw the workload: %w", err)
	}
	atomic.StoreUint32(&r.control.Frozen, frozen)
}

func (r *ring) err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failure
}
