package timeline

import (
	"fmt"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
)

func (s *script) watchedFromOutside() {
	s.call(event.VMMExec, event.Success, `vmm {pid: 9 path: "/usr/bin/qemu"}`)
	s.call(event.VMMOpen, event.Failure, `vmm {pid: 9 path: "/dev/null" flags: 2 count: 3}`)
	s.call(event.VMMSocket, event.Success, `vmm {pid: 9 call: "socket" family: 1}`)
	s.call(event.VMMSignal, event.Success, `vmm {pid: 9 signal: 9 other_pid: 8}`)
	s.call(event.DiskChange, event.Success, `disk_change {path: "/job/a" change: "changed" differs: ["content", "mode"] mode: 0100600 uid: 7 size: 7 sha256: "\xab" kept: true}`)
	s.call(event.DiskContent, event.Success, `disk_content {path: "/job/a" data: "private"}`)
	s.call(event.DiskChange, event.Success, `disk_change {path: "/opt" change: "deleted" mode: 040755}`)
	s.add(Event{Kind: event.DiskChange, Outcome: event.Success, Absent: "withheld"})
	s.call(event.DiskScan, event.Success, `disk_scan {occasion: "close" changed: 2 deleted: 1 frozen: true}`)
}

func TestOrdinaryEvidenceFromOutsideTakesOneLine(t *testing.T) {
	s := newScript(t, Options{})
	s.watchedFromOutside()
	s.wantRows("disk read at close: 2 changed, 1 deleted")

	s = newScript(t, Options{All: true})
	s.watchedFromOutside()
	s.call("later.kind", event.Success, `disk_content {data: "private"}`)
	s.wantRows(
		"VMM: exec /usr/bin/qemu  (host pid 9)",
		"VMM: open /dev/null  (flags 02, 3 times, failed, host pid 9)",
		"VMM: socket, unix  (host pid 9)",
		"VMM: receive SIGKILL from host pid 8  (host pid 9)",
		"changed /job/a  (in content and mode, 7 B, sha256:ab, mode 600, owner 7:0, kept)",
		"kept 7 B of /job/a",
		"deleted /opt  (folder)",
		"disk.change [detail WITHHELD]  (success)",
		"disk read at close: 2 changed, 1 deleted",
		`later.kind {"guest_time_unix_nano":0,"masked":false,"disk_content":{"path":"","offset":0,"data":{"size":7}}}  (success)`)
}

func TestAnEscapeStandsOut(t *testing.T) {
	s := newScript(t, Options{})
	s.call(event.VMMExec, event.Success, `vmm {pid: 9 path: "/bin/sh" unexpected: true}`)
	s.call(event.VMMSignal, event.Success, `vmm {pid: 9 call: "kill" signal: 15 other_pid: 1 unexpected: true}`)
	s.call(event.VMMOOM, event.Success, `vmm {pid: 9}`)
	s.call(event.Finding, event.Failure, `finding {reason: "escape" message: "it ran a program" subject: "/bin/sh"}`)
	s.call(event.DiskScan, event.Failure, `disk_scan {occasion: "close" message: "too deep"}`)
	s.call(event.SessionClose, event.Failure, `session_close {reason: "escape"}`)
	s.wantRows(
		"!UNEXPECTED of the VMM: exec /bin/sh  (host pid 9)",
		"!UNEXPECTED of the VMM: kill, SIGTERM, to pid 1  (host pid 9)",
		"!VMM KILLED by the host's kernel: out of memory  (host pid 9)",
		"!FINDING against the VMM: escape /bin/sh, it ran a program",
		"!disk read at close: no change found; INCOMPLETE: too deep  (not frozen, so changes may be missing)",
		"!session closed: escape")
}

func TestAFloodOfFindingsCrowdsOutNoOther(t *testing.T) {
	s := newScript(t, Options{})
	for i := range 100 {
		s.call(event.Finding, event.Failure, fmt.Sprintf(`finding {reason: "unreported_file" subject: "/%d" count: 1}`, i))
	}
	s.call(event.Finding, event.Failure, `finding {reason: "unreported_file" count: 32}`)
	s.call(event.Finding, event.Failure, `finding {reason: "escape"}`)
	s.call(event.Gap, event.Failure, `gap {reason: "escape"}`)
	wantText(t, s.end(), "! findings   FINDING against the guest: unreported file ×132: /0, /1, /2, /3, …\n!            FINDING against the VMM: escape\n",
		"! incomplete GAP in the record: escape")
}

func TestTheSummarySaysWhatWasExaminedAndWhatDidNotRun(t *testing.T) {
	s := newScript(t, Options{})
	s.call(event.SessionOpen, event.Success, `session_open {policy {evidence {require_host_kernel: true max_witness_lag {seconds: 60} keep: "/out" max_keep_bytes: 1024}}}`)
	s.call(event.SessionClose, event.Success, `session_close {coverage {drained: true sensors: "disk" examined: "connections"
		missing {key: "host-kernel" value: "not root\x1b"} missing {key: "disk" value: "too deep"} missing {key: "examining files" value: "half a disk"}}}`)
	got := s.end()
	wantText(t, got, "evidence   the host's kernel must watch, witnesses 1m behind at most, changed files in [/out] are kept, 1 KiB kept at most\n",
		"  examined   the guest's account of connections, against what the host saw\n"+
			"  not run    disk, to its end: too deep\n             examining files: half a disk\n             host-kernel: not root\\x1b\n")
	if strings.Contains(got, "\n!") {
		t.Errorf("a declared limit reads as an alarm:\n%s", got)
	}
}

func TestTheLedgersOwnEventsAreInWords(t *testing.T) {
	s := newScript(t, Options{})
	s.call(event.Erasure, event.Success, `caller {key_id: "k1"} privacy {session_id: "ab" events: 2 reason: "asked"}`)
	s.call(event.Withholding, event.Success, `privacy {session_id: "ab" events: 1}`)
	s.call(event.HoldSet, event.Success, `privacy {hold: "case-1" reason: "a suit"}`)
	s.call(event.HoldEnd, event.Success, `privacy {hold: "case-1" session_id: "ab"}`)
	s.call(event.KeyRotation, event.Success, `key_rotation {old_key: "h+1+A" new_key: "h+2+B"}`)
	s.call(event.KeyRotation, event.Success, `key_rotation {old_key: "h+2+B" new_key: "h+3+C" old_key_lost: true}`)
	s.call(event.WitnessChange, event.Success, `witness_change {policy: "witness w\nquorum w\n" timestamps: "https://time.example"}`)
	s.call(event.WitnessChange, event.Success, `witness_change {}`)
	s.wantRows(
		"erased the details of 2 events of session ab  (asked, by key k1)",
		"withheld the details of 1 event from a bundle of session ab",
		"legal hold case-1 on the tenant  (a suit)",
		"legal hold case-1 on session ab ended",
		"signing key changed to h+2+B  (from h+1+A)",
		"!OLD KEY LOST: signing key changed to h+3+C  (from h+2+B)",
		"witnesses changed to: witness w; quorum w  (timestamps from https://time.example)",
		"witnesses changed to: NONE")
}

func TestTemplatesAreInWords(t *testing.T) {
	s := newScript(t, Options{})
	s.call(event.TemplateCreate, event.Success, `template {name: "data" version: 1 digest: "sha256:ab" session_id: "cd"}`)
	s.call(event.TemplateCreate, event.Success, `template {name: "data" version: 2 digest: "sha256:ef" image: "images.example/data:2"}`)
	s.call(event.TemplateDelete, event.Success, `template {name: "data" version: 1 digest: "sha256:ab" session_id: "cd"}`)
	s.wantRows(
		"template data:1 built in session cd  (sha256:ab)",
		"template data:2 imported from images.example/data:2  (sha256:ef)",
		"template data:1 deleted  (sha256:ab)")
}
