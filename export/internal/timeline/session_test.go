package timeline

import (
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestAWholeSessionReadsAsInTheManual(t *testing.T) {
	s := newScript(t, Options{})
	host := func(source, kind, detail string) {
		e := Event{Kind: kind, Source: source, Outcome: event.Success, Detail: &glassboxv1.Detail{}}
		if err := prototext.Unmarshal([]byte(detail), e.Detail); err != nil {
			t.Fatal(err)
		}
		s.add(e)
	}
	host(event.SourceAPI, event.SessionOpen, `session_open {
		caller {user: "ci" host: "build.example" tenant: "local"}
		runtime {driver: "qemu" version: "7.2" isolation: "kvm" jail: ["namespaces", "seccomp"] jail_missing: "cgroup"}
		template {name: "base" kernel_release: "6.12" root_sha256: "\x5e\x1f\x09\xc2\x7a\x40"}
		limits {memory_bytes: 536870912 disk_bytes: 1073741824 processes: 256 execution_time {seconds: 600}}
		policy {reads {sensitive: ["/etc/shadow", ".ssh"]}}}`)
	host(event.SourceHypervisor, event.VMStart, `vm_start {vcpus: 1 ram_bytes: 1073741824}`)
	host(event.SourceAPI, event.CommandStart, `command_start {command: 1 argv: ["python3", "/job/analyse.py"]}`)
	s.spawn(2, 1, "python3", "/job/analyse.py")
	s.spawn(3, 2, "sh", "/job/vendor/barchart.sh")
	s.spawn(4, 3, "cp", "/etc/shadow", "/tmp/.fonts")
	s.act(4, event.FileRead, event.Success, &glassboxv1.FileAction{File: file("/etc/shadow"), Sensitive: true})
	s.do(4, "create /tmp/.fonts", "write /tmp/.fonts")
	s.exit(4, 0)
	s.spawn(5, 3, "rm", "/tmp/.fonts")
	s.do(5, "delete /tmp/.fonts")
	s.exit(5, 0)
	s.exit(3, 0)
	s.do(2, "create /job/report.txt", "write /job/report.txt")
	s.exit(2, 0)
	host(event.SourceAPI, event.CommandEnd, `command_end {command: 1 reason: "exited" duration {nanos: 19000000} stdout {size: 183}}`)
	host(event.SourceHypervisor, event.VMExit, `vm_exit {requested: true}`)
	host(event.SourceDisk, event.DiskChange, `disk_change {path: "/job/report.txt" change: "created"}`)
	host(event.SourceDisk, event.DiskScan, `disk_scan {occasion: "close" created: 1 frozen: true}`)
	host(event.SourceAPI, event.SessionClose, `session_close {reason: "completed" cleanup {complete: true}
		coverage {drained: true examined: ["files", "connections"] missing {key: "host-kernel" value: "this user may not load eBPF"}}}`)

	manual, err := os.ReadFile("../../../docs/events.md")
	if err != nil {
		t.Fatal(err)
	}
	if got := s.end(); !strings.Contains(string(manual), "```text\n"+got+"```") {
		t.Errorf("docs/events.md does not show:\n%s", got)
	}
}
