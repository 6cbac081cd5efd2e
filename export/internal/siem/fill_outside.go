package siem

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// vmm is for what the host's kernel saw. Its pids and paths are the host's.
func (d *draft) vmm() string {
	action := d.e.detail.GetVmm()
	d.keepDetail()
	d.Actor.Process = process{UID: fmt.Sprint(d.Metadata.CorrelationUID, "/vmm/", action.GetPid()), PID: action.GetPid()}
	d.Count, d.Unmapped.Unexpected = signed(action.GetCount()), action.GetUnexpected()
	if d.ClassUID == processActivity {
		d.Process = d.Actor.Process
	}
	var subject string
	if len(action.GetPath()) > 0 {
		subject = escape.Word(action.GetPath())
	}
	switch d.e.Kind {
	case event.VMMExec:
		d.LaunchTypeID = execed
		if d.Process.File = newFile(action.GetPath(), nil); d.Process.File != nil {
			d.Process.Name = d.Process.File.Name
		}
	case event.VMMOpen:
		d.File = newFile(action.GetPath(), nil)
	case event.VMMSocket:
		subject = fmt.Sprint("family ", action.GetFamily())
	case event.VMMSignal:
		way := "to"
		if action.GetCall() == "" {
			way = "from"
		}
		subject = fmt.Sprintf("%d %s pid %d", action.GetSignal(), way, action.GetOtherPid())
	}
	if subject = words(text(action.GetCall()), subject); action.GetUnexpected() {
		return words("unexpected:", subject)
	}
	return subject
}

var diskActivities = map[string]int{event.Created: create, event.Changed: update, event.Deleted: remove}

func (d *draft) diskChange() string {
	if s := d.e.summary; s != nil {
		d.ActivityID = cmp.Or(diskActivities[s.Change], other)
		return words(text(s.Change), d.fileAction())
	}
	change := d.e.detail.GetDiskChange()
	d.keepDetail()
	d.ActivityID, d.StatusDetail = cmp.Or(diskActivities[change.GetChange()], other), text(change.GetMessage())
	if d.File = newFile(change.GetPath(), change.GetSha256()); d.File != nil {
		d.File.TypeID, d.File.Size = fileTypes[change.GetMode()&modeType], signed(change.GetSize())
	}
	return words(text(change.GetChange()), escape.Word(change.GetPath()))
}

func (d *draft) diskContent() string {
	if d.e.summary != nil {
		return d.fileAction()
	}
	part := d.e.detail.GetDiskContent()
	d.keepDetail()
	d.File = newFile(part.GetPath(), nil)
	return fmt.Sprintf("%d bytes at %d of %s", len(part.GetData()), part.GetOffset(), escape.Word(part.GetPath()))
}

func (d *draft) diskScan() string {
	scan := d.e.detail.GetDiskScan()
	d.keepDetail()
	d.Duration, d.StatusDetail = scan.GetDuration().AsDuration().Milliseconds(), text(scan.GetMessage())
	found := fmt.Sprintf("%d created, %d changed, %d deleted", scan.GetCreated(), scan.GetChanged(), scan.GetDeleted())
	if partial(scan) {
		return found + "; changes may be missing"
	}
	return found
}

func partial(scan *glassboxv1.DiskScan) bool {
	return scan != nil && (!scan.GetFrozen() || scan.GetMessage() != "")
}

func (d *draft) finding() string {
	finding := d.e.detail.GetFinding()
	d.Count = signed(finding.GetCount())
	said, subject := d.found(finding.GetReason(), text(finding.GetMessage())), finding.GetSubject()
	if len(subject) == 0 {
		return said
	}
	d.keepDetail()
	to, err := netip.ParseAddrPort(string(subject))
	if ip := address(to.Addr().String()); err == nil && ip != "" {
		d.Evidences = []evidence{{DstEndpoint: endpoint{IP: ip, Port: uint32(to.Port())}}}
	} else if subject[0] == '/' {
		d.Evidences = []evidence{{File: newFile(subject, nil)}}
	}
	return said + ": " + escape.Word(subject)
}

func (d *draft) evidence() evidence {
	if len(d.Evidences) == 0 {
		return evidence{}
	}
	return d.Evidences[0]
}

// covered goes into a closing message, since CEF and CSV have no other place for it.
func covered(coverage *glassboxv1.Coverage) (said string) {
	if examined := coverage.GetExamined(); len(examined) > 0 {
		said = "; examined: " + strings.Join(examined, ", ")
	}
	if missing := coverage.GetMissing(); len(missing) > 0 {
		said += "; not run: " + strings.Join(slices.Sorted(maps.Keys(missing)), ", ")
	}
	return said
}
