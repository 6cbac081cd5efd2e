package siem

import (
	"slices"
	"strings"

	"github.com/glassbox/glassbox/export/internal/feed"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// OCSF's severity_id.
const (
	informational = 1 + iota
	low
	medium
	high
	critical
)

// The bits of a mode, as Linux has them on whatever system reads the record.
const (
	modeType   = 0o170000
	modeFolder = 0o040000
	modeSetID  = 0o6000
)

// Severity is OCSF's: 1 informational, 2 low, 3 medium, 4 high or 5 critical.
func Severity(e feed.Event) int { return newEntry(e).severity }

func severity(h record.Header, detail *glassboxv1.Detail) int {
	exec, action, onDisk := detail.GetExec(), detail.GetFile(), detail.GetDiskChange()
	switch {
	case h.Kind == event.Finding:
		return critical
	case h.Kind == event.Gap, h.Kind == event.VMPanic, detail.GetPackage().GetResult() == event.PackageDigestMismatch,
		detail.GetVmm().GetUnexpected(), detail.GetSessionClose().GetReason() == event.FindingEscape, detail.GetKeyRotation().GetOldKeyLost():
		return high
	case h.Kind == event.Limit:
		return low
	case h.Outcome == event.Denied, h.Kind == event.Guard, action.GetSensitive(),
		exec.GetExecutable().GetUnlinked(), exec.GetScript().GetUnlinked(),
		setID(action.GetMode()), setID(onDisk.GetMode()) && onDisk.GetChange() != event.Deleted,
		partial(detail.GetDiskScan()), h.Kind == event.VMMOOM, h.Kind == event.KeyRotation, h.Kind == event.WitnessChange:
		return medium
	case h.Kind == event.Erasure, h.Kind == event.Withholding, h.Kind == event.HoldSet, h.Kind == event.HoldEnd,
		h.Kind != event.FileRead && (watched(action.GetFile().GetPath()) || watched(action.GetDestination().GetPath())),
		watched(onDisk.GetPath()):
		return low
	}
	return informational
}

func setID(mode uint32) bool { return mode&modeSetID != 0 && mode&modeType != modeFolder }

// A change to these grants access, or makes something run later.
var (
	// watchedPrefixes also cover /etc/passwd-, /etc/sudoers.d/x and the like.
	watchedPrefixes = []string{
		"/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow", "/etc/sudo", "/etc/pam.", "/etc/security", "/etc/ssh",
		"/etc/cron", "/etc/anacrontab", "/var/spool/cron", "/etc/systemd", "/usr/lib/systemd/system", "/etc/init.d", "/etc/rc",
		"/etc/profile", "/etc/bash", "/etc/zsh", "/etc/environment", "/etc/ld.so.preload", "/etc/ld.so.conf",
		"/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/apt", "/etc/pip.conf", "/usr/local/share/ca-certificates",
	}
	// watchedNames hold in any folder, and for all below them.
	watchedNames = []string{
		".ssh", ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases",
		".zshrc", ".zshenv", ".zprofile", ".zlogin", ".config/fish", ".config/systemd", ".config/autostart",
		".git/hooks", ".gitconfig",
	}
)

// watched reports whether a change to a file matters to a SIEM.
func watched(file []byte) bool {
	if len(file) == 0 {
		return false
	}
	path := string(file) + "/"
	// Moving /etc moves /etc/passwd too.
	if slices.ContainsFunc(watchedPrefixes, func(p string) bool { return strings.HasPrefix(path, p) || strings.HasPrefix(p, path) }) {
		return true
	}
	// Each clone writes a dozen of these, which git never runs.
	if strings.HasSuffix(path, ".sample/") && strings.Contains(path, "/.git/hooks/") {
		return false
	}
	return strings.Contains(path, "/.") &&
		slices.ContainsFunc(watchedNames, func(name string) bool { return strings.Contains(path, "/"+name+"/") })
}
