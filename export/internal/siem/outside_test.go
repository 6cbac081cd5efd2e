package siem

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/export/internal/feed"
	"github.com/glassbox/glassbox/internal/event"
)

func fromDisk(kind, detail string) feed.Event {
	return newEvent(kind, event.SourceDisk, event.Success, parseDetail(detail))
}

func TestEvidenceFromOutsideFillsTheStandardFields(t *testing.T) {
	change, file, connection := sample(event.DiskChange, event.Success), accusing("/job/a"), accusing("198.18.0.2:443")
	sum := "3031323334353637383961626364656630313233343536373839616263646566"
	for _, each := range []struct {
		format Format
		event  feed.Event
		want   map[string]string
	}{
		{ocsf, change, map[string]string{"type_uid": "100101", "file.path": "/job/a", "file.size": "3", "file.hashes.value": sum}},
		{cef, change, map[string]string{"filePath": "/job/a", "fileHash": sum, "msg": "disk.change created /job/a"}},
		{table, change, map[string]string{"path": "/job/a", "sha256": sum, "source": "disk"}},
		{ocsf, file, map[string]string{"evidences.file.path": "/job/a", "message": "finding unreported: unsaid: /job/a"}},
		{cef, file, map[string]string{"filePath": "/job/a", "severity": "10"}},
		{table, file, map[string]string{"path": "/job/a"}},
		{ocsf, connection, map[string]string{"evidences.dst_endpoint.ip": "198.18.0.2"}},
		{cef, connection, map[string]string{"dst": "198.18.0.2", "dpt": "443"}},
		{table, connection, map[string]string{"destination": "198.18.0.2:443"}},
		{ocsf, sample(event.VMMExec, event.Success), map[string]string{"type_uid": "100701", "process.file.path": "/bin/sh", "unmapped.unexpected": "true"}},
		{table, sample(event.VMMExec, event.Success), map[string]string{"pid": "9", "severity": "High", "message": "vmm.exec unexpected: /bin/sh"}},
		{ocsf, sample(event.VMMOpen, event.Success), map[string]string{"type_uid": "100114", "file.path": "/dev/null", "count": "3"}},
		{ocsf, sample(event.Erasure, event.Success), map[string]string{"resources.uid": "ab", "status_detail": "asked", "message": "erasure 2 events of ab", "device.uid": ""}},
		{cef, sample(event.HoldSet, event.Success), map[string]string{"msg": "hold.set case-1 on the tenant", "reason": "a suit"}},
		{table, sample(event.SessionClose, event.Success), map[string]string{"message": "session.close completed; examined: files; not run: host-kernel"}},
	} {
		expect(t, each.format, each.format.Append(nil, each.event, 0), each.want)
	}
}

func TestSeverityOfEvidenceFromOutside(t *testing.T) {
	of := func(kind string) feed.Event { return sample(kind, event.Success) }
	for want, events := range map[int][]feed.Event{
		1: {
			of(event.VMMOpen), of(event.DiskChange), of(event.DiskContent), of(event.DiskScan),
			fromDisk(event.DiskChange, `disk_change {path: "/usr/bin/su" change: "deleted" mode: 0104755}`),
		},
		2: {of(event.Withholding), of(event.HoldSet), of(event.HoldEnd), fromDisk(event.DiskChange, `disk_change {path: "/etc/passwd"}`)},
		3: {
			of(event.VMMOOM), of(event.KeyRotation), of(event.WitnessChange), fromDisk(event.DiskScan, `disk_scan {frozen: false}`),
			fromDisk(event.DiskChange, `disk_change {path: "/tmp/sh" change: "created" mode: 0104755}`),
		},
		4: {
			of(event.VMMExec), newEvent(event.SessionClose, server, event.Failure, parseDetail(`session_close {reason: "escape"}`)),
			newEvent(event.KeyRotation, server, event.Success, parseDetail(`key_rotation {old_key_lost: true}`)),
		},
	} {
		for i, e := range events {
			if got := Severity(e); got != want {
				t.Errorf("%s, number %d, has %d, want %d", e.Kind, i, got, want)
			}
		}
	}
}

func TestAKeptFilesBytesAreOnlyInWholeJSON(t *testing.T) {
	// Any stretch of it looks the same, in the clear and in base64.
	data := strings.Repeat("~", 3000)
	kept := fromDisk(event.DiskContent, `disk_content {path: "/`+strings.Repeat("a", 3000)+`" data: "`+data+`"}`)
	later, broken := kept, kept
	later.Kind, broken.Detail = "later.kind", append(slices.Clip(kept.Detail), 0xff)
	encoded := base64.StdEncoding.EncodeToString([]byte(data))
	for f := range places {
		for _, e := range []feed.Event{kept, later, broken} {
			lines := slices.Concat(f.Append(nil, e, 0), f.Append(nil, e, 2048))
			if f != jsonLines {
				lines = f.AppendWhole(lines, e)
			}
			if bytes.Contains(lines, []byte(data[:6])) || bytes.Contains(lines, []byte(encoded[:8])) {
				t.Errorf("%s has the bytes of a %s", f.Name(), e.Kind)
			}
		}
		if line := f.Append(nil, kept, 2048); !bytes.Contains(line, []byte("3000")) {
			t.Errorf("a cut line has lost the size: %s", line)
		}
	}
	expect(t, jsonLines, jsonLines.AppendWhole(nil, kept), map[string]string{"detail.disk_content.data.base64": encoded, "detail.disk_content.data.size": "3000"})
}

func TestChangesOnTheDiskAreSummarizedByWhatHappened(t *testing.T) {
	var events []feed.Event
	for _, name := range []string{"a", "b", "c", "d"} {
		events = append(events,
			fromDisk(event.DiskChange, `disk_change {change: "created" path: "/job/out/`+name+`"}`),
			fromDisk(event.DiskContent, `disk_content {data: "x" path: "/job/out/`+name+`"}`),
			fromDisk(event.DiskChange, `disk_change {change: "deleted" path: "/usr/`+name+`"}`))
	}
	watched := fromDisk(event.DiskChange, `disk_change {change: "created" path: "/etc/cron.d/x"}`)
	rest, summaries := Summarize(append(events, watched))
	if len(rest) != 1 || !bytes.Equal(rest[0].Detail, watched.Detail) || len(summaries) != 3 {
		t.Fatalf("%d events and %+v", len(rest), summaries)
	}
	for i, want := range []map[string]string{
		{"type_uid": "100101", "message": "disk.change created under /job/out (4 times)", "metadata.source": "disk", "metadata.event_code": SummaryKind},
		{"message": "disk.content under /job/out (4 times)"},
		{"type_uid": "100104", "file.path": "/usr"},
	} {
		expect(t, ocsf, ocsf.AppendSummary(nil, summaries[i], 0), want)
	}
	expect(t, jsonLines, jsonLines.AppendSummary(nil, summaries[2], 0), map[string]string{"summary.kind": "disk.change", "summary.change": "deleted"})
}
