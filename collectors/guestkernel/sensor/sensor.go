//go:build linux

// Package sensor runs in the guest's PID 1. It loads the eBPF programs that record
// and guard the workload, and hands their records to the host.
//
// A record stays in the kernel's ring until the host has it on disk. When the ring
// fills, the workload is frozen; if it fills further, its actions are refused.
package sensor

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/collectors/guestkernel/internal/bpf"
)

// Config describes the guest.
type Config struct {
	// Cgroup is the folder of the cgroup that holds the workload. Its parent must
	// have the memory and pids controllers enabled for its children.
	Cgroup string
	// IDBase is the kernel's id for the workload's root.
	IDBase uint32
	// Root is the workload's root: an overlay with an upper layer of ext4.
	Root string
	// Lower is the read-only layer below it.
	Lower string
	// Digests are the SHA-256 of programs in Lower, by absolute path.
	Digests map[string][32]byte
}

// Sensor is the loaded programs and their ring. It lasts as long as the guest.
type Sensor struct {
	// Dropping these would detach the programs.
	objects *ebpf.Collection
	links   map[string]link.Link

	hooks []string
	// skippable are the programs that the kernel skips if they are already running.
	skippable []*ebpf.Program
	control   *bpf.SensorControlBlock
	ring      *ring
	serving   sync.Mutex
}

// Load attaches the sensor and proves that each of its hooks fires. Nothing is
// recorded before Watch. After an error, the guest must not go on.
func Load(config Config) (*Sensor, error) {
	spec, err := bpf.LoadSensor()
	if err != nil {
		return nil, err
	}
	spec.Maps[bpf.SensorMapTemplateDigests].MaxEntries = uint32(max(len(config.Digests), 1))
	s := &Sensor{links: map[string]link.Link{}}
	if s.objects, err = ebpf.NewCollection(spec); err != nil {
		return nil, fmt.Errorf("the kernel needs BTF, the BPF security module and version 6.12: %w", err)
	}
	if err := s.mapControl(spec.Variables[bpf.SensorVarControl]); err != nil {
		return nil, fmt.Errorf("map the control block: %w", err)
	}
	s.control.SensorPid, s.control.IdBase, s.control.Secret = uint32(os.Getpid()), config.IDBase, rand.Uint64()
	if err := s.addDigests(config); err != nil {
		return nil, fmt.Errorf("load the template's digests: %w", err)
	}
	if err := s.attach(spec); err != nil {
		return nil, err
	}
	if err := s.prove(spec, config); err != nil {
		return nil, err
	}
	if s.ring, err = openRing(s.objects.Maps[bpf.SensorMapRing], s.control, config.Cgroup); err != nil {
		return nil, fmt.Errorf("open the ring: %w", err)
	}
	return s, nil
}

// Watch records and guards the agent, and all processes that it starts from now on.
func (s *Sensor) Watch(agentPID int) error {
	if err := unix.Kill(agentPID, 0); agentPID <= 0 || err != nil {
		return fmt.Errorf("no process %d to watch", agentPID)
	}
	if !atomic.CompareAndSwapUint32(&s.control.AgentPid, 0, uint32(agentPID)) {
		return errors.New("the sensor already watches an agent")
	}
	return nil
}

func (s *Sensor) mapControl(variable *ebpf.VariableSpec) error {
	section := s.objects.Maps[variable.SectionName]
	memory, err := unix.Mmap(section.FD(), 0, int(section.ValueSize()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	s.control = (*bpf.SensorControlBlock)(unsafe.Pointer(&memory[variable.Offset]))
	return nil
}

func (s *Sensor) addDigests(config Config) error {
	var stat unix.Stat_t
	if err := unix.Stat(config.Lower, &stat); err != nil {
		return fmt.Errorf("%s: %w", config.Lower, err)
	}
	s.control.LowerDevice = unix.Major(stat.Dev)<<20 | unix.Minor(stat.Dev)
	if len(config.Digests) == 0 {
		return nil
	}
	var inodes []uint64
	var digests [][32]byte
	for path, digest := range config.Digests {
		if err := unix.Lstat(filepath.Join(config.Lower, path), &stat); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		inodes, digests = append(inodes, stat.Ino), append(digests, digest)
	}
	_, err := s.objects.Maps[bpf.SensorMapTemplateDigests].BatchUpdate(inodes, digests, nil)
	return err
}

func (s *Sensor) attach(spec *ebpf.CollectionSpec) error {
	for name, program := range s.objects.Programs {
		var attached link.Link
		var err error
		if program.Type() == ebpf.LSM {
			attached, err = link.AttachLSM(link.LSMOptions{Program: program})
		} else {
			attached, err = link.AttachTracing(link.TracingOptions{Program: program})
			s.skippable = append(s.skippable, program)
		}
		hook := hookName(spec.Programs[name])
		if err != nil {
			return fmt.Errorf("attach to %s: %w", hook, err)
		}
		s.links[name], s.hooks = attached, append(s.hooks, hook)
	}
	slices.Sort(s.hooks)
	s.hooks = slices.Compact(s.hooks)
	return nil
}

func hookName(program *ebpf.ProgramSpec) string {
	return strings.Replace(program.SectionName, "lsm.s/", "lsm/", 1)
}

// heartbeat has a hook put a heartbeat in the ring, unless the ring is full.
func (s *Sensor) heartbeat() error {
	var missed uint64
	for _, program := range s.skippable {
		stats, err := program.Stats()
		if err != nil {
			return err
		}
		missed += stats.RecursionMisses
	}
	atomic.StoreUint64(&s.control.Missed, missed)
	return unix.Kill(int(s.control.SensorPid), 0)
}
