//go:build linux

package hostkernel

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/collectors/hostkernel/internal/bpf"
	"github.com/glassbox/glassbox/internal/event"
)

// A value names an argument of a system call, or the first word that one points at.
type value uint8

const (
	first value = iota + 1
	second
	third
	pointee
)

func (v value) in(head *bpf.WatchHead) uint64 {
	switch v {
	case 0:
		return 0
	case pointee:
		return head.Pointee
	}
	return head.Arguments[v-first]
}

// call is a system call that is reported, and where its facts lie.
type call struct {
	name, kind                                  string
	onlyFailed, onlyOthers                      bool
	path, pointer, flags, family, signal, other value
}

// calls is by x86-64 number.
var calls = map[int32]call{
	59:  {name: "execve", kind: event.VMMExec, onlyFailed: true, path: first},
	322: {name: "execveat", kind: event.VMMExec, onlyFailed: true, path: second},
	56:  {name: "clone", kind: event.VMMExec, onlyFailed: true, flags: first},
	435: {name: "clone3", kind: event.VMMExec, onlyFailed: true, pointer: first, flags: pointee},
	57:  {name: "fork", kind: event.VMMExec, onlyFailed: true},
	58:  {name: "vfork", kind: event.VMMExec, onlyFailed: true},

	2:   {name: "open", kind: event.VMMOpen, path: first, flags: second},
	257: {name: "openat", kind: event.VMMOpen, path: second, flags: third},
	437: {name: "openat2", kind: event.VMMOpen, path: second, pointer: third, flags: pointee},
	85:  {name: "creat", kind: event.VMMOpen, path: first},
	304: {name: "open_by_handle_at", kind: event.VMMOpen, flags: third},
	428: {name: "open_tree", kind: event.VMMOpen, path: second},
	438: {name: "pidfd_getfd", kind: event.VMMOpen},
	425: {name: "io_uring_setup", kind: event.VMMOpen},

	41:  {name: "socket", kind: event.VMMSocket, family: first},
	53:  {name: "socketpair", kind: event.VMMSocket, family: first},
	42:  {name: "connect", kind: event.VMMSocket, pointer: second, family: pointee},
	49:  {name: "bind", kind: event.VMMSocket, pointer: second, family: pointee},
	50:  {name: "listen", kind: event.VMMSocket},
	43:  {name: "accept", kind: event.VMMSocket},
	288: {name: "accept4", kind: event.VMMSocket},

	62:  {name: "kill", kind: event.VMMSignal, onlyOthers: true, other: first, signal: second},
	234: {name: "tgkill", kind: event.VMMSignal, onlyOthers: true, other: first, signal: third},
	129: {name: "rt_sigqueueinfo", kind: event.VMMSignal, onlyOthers: true, other: first, signal: second},
	297: {name: "rt_tgsigqueueinfo", kind: event.VMMSignal, onlyOthers: true, other: first, signal: third},
	200: {name: "tkill", kind: event.VMMSignal, onlyFailed: true, other: first, signal: second},
	424: {name: "pidfd_send_signal", kind: event.VMMSignal, signal: second},
	101: {name: "ptrace", kind: event.VMMSignal, other: second},
	310: {name: "process_vm_readv", kind: event.VMMSignal, onlyOthers: true, other: first},
	311: {name: "process_vm_writev", kind: event.VMMSignal, onlyOthers: true, other: first},
}

// callTable is calls, as the programs take it.
func callTable() (table [512]bpf.WatchCall) {
	bit := map[bool]uint8{true: 1}
	for number, c := range calls {
		table[number] = bpf.WatchCall{
			Watched: 1, OnlyFailed: bit[c.onlyFailed], OnlyOthers: bit[c.onlyOthers], PathArgument: uint8(c.path), PointerArgument: uint8(c.pointer),
		}
	}
	return table
}

// action is one record. Equal actions fold into one event.
type action struct {
	sighting                  bpf.WatchSighting
	kind, call, path          string
	failed                    bool
	pid, other, flags, family uint32
	signal                    int32
}

func decode(head *bpf.WatchHead, path string) action {
	a := action{sighting: head.Sighting, pid: head.Pid, other: head.Other, path: path}
	switch head.Sighting {
	case bpf.WatchSightingSIGHTING_START, bpf.WatchSightingSIGHTING_EXEC:
		a.kind, a.call = event.VMMExec, "execve"
	case bpf.WatchSightingSIGHTING_FORK:
		a.kind, a.call = event.VMMExec, "fork"
	case bpf.WatchSightingSIGHTING_CALL_32:
		a.kind, a.call = event.VMMExec, fmt.Sprintf("32-bit call %d", head.Number)
	case bpf.WatchSightingSIGHTING_SIGNAL_SENT:
		a.kind, a.call, a.signal = event.VMMSignal, "tkill", head.Number
	case bpf.WatchSightingSIGHTING_SIGNAL_RECEIVED:
		a.kind, a.signal = event.VMMSignal, head.Number
	case bpf.WatchSightingSIGHTING_SIGSYS:
		a.kind, a.signal = event.VMMSignal, int32(unix.SIGSYS)
	case bpf.WatchSightingSIGHTING_OOM:
		a.kind = event.VMMOOM
	case bpf.WatchSightingSIGHTING_CALL:
		c := calls[head.Number]
		a.kind, a.call, a.failed = c.kind, c.name, head.Result < 0
		a.flags, a.family = uint32(c.flags.in(head)), uint32(uint16(c.family.in(head)))
		a.signal, a.other = int32(c.signal.in(head)), uint32(c.other.in(head))
	}
	return a
}

// String says what an unexpected action was.
func (a action) String() string {
	if a.sighting == bpf.WatchSightingSIGHTING_SIGSYS || a.isSeccompTrap() {
		return "the VMM died of SIGSYS, as it does on a system call that its seccomp filter forbids"
	}
	words := "the VMM called " + a.call
	if a.sighting == bpf.WatchSightingSIGHTING_CALL_32 {
		words = "the VMM made " + a.call
	}
	if a.path != "" {
		words += fmt.Sprintf(" on %q", a.path)
	}
	if a.failed {
		words += " in vain"
	}
	return words + ", which is outside its known behaviour, and was killed"
}
