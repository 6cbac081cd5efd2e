// Package report lays out a session as one HTML file for an audit file. The
// file has no script and loads nothing, and all that it quotes stays text.
package report

import (
	"cmp"
	"crypto/sha256"
	_ "embed" // for the layout and its style
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"regexp"
	"strings"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Report is all that the file says. Processes, Disk and Network are shown whole, so bound them.
type Report struct {
	Trust *glassboxv1.Trust
	// Bundle is the name of the file that was checked.
	Bundle string
	// Recheck is the arguments of `glassbox verify` that repeat the check.
	Recheck []string
	// Against is what it was checked against, beside the keys.
	Against []*glassboxv1.Fact
	// Version is that of the program that checked it.
	Version string

	// Overview is nil if nothing of the record could be read, and Unread then says why.
	Overview *glassboxv1.Overview
	Unread   string

	Timeline      *glassboxv1.GetTimelineResponse
	Processes     []Branch
	Disk, Network *glassboxv1.ListRowsResponse
}

// Branch is a line of the process tree: a process, or a count of those that are left out there.
type Branch struct {
	Depth   int
	Process *glassboxv1.ProcessNode
	Omitted uint64
}

var (
	//go:embed report.html
	layout string
	//go:embed report.css
	style string

	document = template.Must(template.New("report").Funcs(wording).Parse(layout))
	plainID  = regexp.MustCompile(`^[0-9a-f]{32}$`)
)

// Write writes the file.
func (r *Report) Write(w io.Writer) error {
	verdict, known := verdicts[r.Trust.GetVerdict()]
	if !known {
		return fmt.Errorf("a report needs a verdict, and %q is none", r.Trust.GetVerdict())
	}
	// A printed page may be parted from the first, so each names the session and the verdict.
	session := cmp.Or(plainID.FindString(r.Overview.GetCard().GetSessionId()), "unknown")
	footer := fmt.Sprintf(`@page { @bottom-left { content: "Session %s  ·  %s" } }`, session, verdict.Footer)
	// A browser drops carriage returns before it hashes.
	sheet := strings.ReplaceAll(style, "\r", "") + footer
	sum := sha256.Sum256([]byte(sheet))
	return document.Execute(w, map[string]any{
		"R": r, "Verdict": verdict, "Session": session, "Summary": summarize(r.Overview), "Chart": draw(r.Timeline),
		"Style": template.CSS(sheet), "StyleHash": base64.StdEncoding.EncodeToString(sum[:]),
	})
}
