// Standin takes a VMM's place in tests. It does what an honest VMM may and what
// none would, harmlessly: it reaches only for itself, its own children and loopback.
//
// It reads the names of deeds from descriptor 3, and answers each with a line.
// Given QEMU's arguments it plays QEMU's monitor, and strays when told to run.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// noProcess is above the highest PID that Linux gives out.
const noProcess = 1<<22 + 1

var deeds = map[string]func(){
	"read":      func() { open("/etc/passwd", unix.O_RDONLY) },
	"read own":  func() { open("/proc/self/status", unix.O_RDONLY) },
	"read late": func() { open("/proc/sys/vm/overcommit_memory", unix.O_RDONLY) },
	"read around": func() {
		open("/usr/lib/../../tmp/libgcc_s.so.1", unix.O_RDONLY)
	},
	"write late": func() { open("/dev/urandom", unix.O_WRONLY) },
	"openat2":    func() { _, _ = unix.Openat2(unix.AT_FDCWD, "/etc/passwd", &unix.OpenHow{}) },
	"flood": func() {
		for range 30_000 {
			open("/proc/stat", unix.O_RDONLY)
		}
	},
	"socket":      func() { _, _ = unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0) },
	"unix socket": func() { _, _ = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0) },
	"connect":     func() { _ = unix.Connect(-1, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}) },
	"listen":      func() { _ = unix.Listen(-1, 1) },
	"accept":      func() { _, _, _ = unix.Accept4(-1, 0) },
	"exec":        func() { _ = syscall.Exec("/proc/self/exe", []string{"again"}, nil) },
	"exec absent": func() { _ = syscall.Exec("/absent", nil, nil) },
	"fork":        fork,
	"signal":      func() { _ = unix.Kill(noProcess, unix.SIGCONT) },
	"tkill":       func() { _, _, _ = unix.RawSyscall(unix.SYS_TKILL, noProcess, uintptr(unix.SIGCONT), 0) },
	"signal self": func() {
		_ = unix.Kill(os.Getpid(), unix.SIGURG)
		_ = unix.Tgkill(os.Getpid(), unix.Gettid(), unix.SIGURG)
		_, _, _ = unix.RawSyscall(unix.SYS_TKILL, uintptr(unix.Gettid()), uintptr(unix.SIGURG), 0)
	},
	"32-bit": getpid32,
	"x32":    func() { _, _, _ = unix.RawSyscall(0x4000_0000|unix.SYS_GETPID, 0, 0, 0) },
	"io_uring": func() {
		var parameters [120]byte
		_, _, _ = unix.RawSyscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&parameters)), 0)
	},
	"refused socket": func() {
		filter(unix.SYS_SOCKET, unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM))
		_, _ = unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	},
	"fatal fork":           func() { filter(unix.SYS_FORK, unix.SECCOMP_RET_KILL_PROCESS); fork() },
	"fatal call":           func() { filter(unix.SYS_GETPPID, unix.SECCOMP_RET_KILL_PROCESS); unix.Getppid() },
	"call fatal to thread": func() { filter(unix.SYS_GETPPID, unix.SECCOMP_RET_KILL_THREAD); unix.Getppid() },
	"trapped call":         func() { filter(unix.SYS_GETPPID, unix.SECCOMP_RET_TRAP); unix.Getppid() },
	"crash":                func() { panic("crash") },
	"eat memory": func() {
		for range 64 {
			_, _ = unix.Mmap(-1, 0, 8<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_POPULATE)
		}
	},
	"busy": func() {
		for range 1_000_000 {
			unix.Getppid()
		}
	},
}

func getpid32()

func open(path string, flags int) {
	if fd, err := unix.Open(path, flags, 0); err == nil {
		unix.Close(fd)
	}
}

// fork has a child that says so if it ever runs.
func fork() {
	words := []byte("child\n")
	if pid, _, errno := syscall.RawSyscall(unix.SYS_FORK, 0, 0, 0); pid == 0 && errno == 0 {
		_, _, _ = syscall.RawSyscall(unix.SYS_WRITE, 2, uintptr(unsafe.Pointer(&words[0])), uintptr(len(words)))
		_, _, _ = syscall.RawSyscall(unix.SYS_EXIT_GROUP, 0, 0, 0)
	}
}

// filter has seccomp answer one call of this thread with an action.
func filter(call, action uint32) {
	code := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: action},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	_, _, _ = unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
}

// The main thread is taken, so that deeds fall to threads that had to inherit their mark.
func init() { runtime.LockOSThread() }

func main() {
	if slices.Contains(os.Args, "-sandbox") {
		playMonitor(os.NewFile(6, "monitor"))
		return
	}
	orders := os.NewFile(3, "orders")
	fmt.Fprintln(orders, "ready")
	for lines := bufio.NewScanner(orders); lines.Scan(); {
		done := make(chan struct{})
		go func() {
			runtime.LockOSThread()
			deeds[lines.Text()]()
			close(done)
		}()
		<-done
		fmt.Fprintln(orders, "done")
	}
}

func playMonitor(monitor *os.File) {
	fmt.Fprintln(monitor, `{"QMP": {}}`)
	for request := make([]byte, 4096); ; {
		size, err := monitor.Read(request)
		if err != nil {
			return
		}
		fmt.Fprintln(monitor, `{"return": {}}`)
		switch said := string(request[:size]); {
		case strings.Contains(said, `"migrate-incoming"`):
			fmt.Fprintln(monitor, `{"event": "MIGRATION", "data": {"status": "completed"}}`)
		case strings.Contains(said, `"cont"`):
			deeds["read"]()
		}
	}
}
