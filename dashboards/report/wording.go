package report

import (
	"fmt"
	"html/template"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/glassbox/glassbox/internal/escape"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	maxLine   = 500
	maxIndent = 12
	// How many of a tally the summary names, and how many its own section does.
	maxInSummary, maxInList = 4, 60
	maxPolicyLines          = 150
)

var verdicts = map[string]struct{ Title, Meaning, Footer string }{
	"intact": {
		"Intact", "This record is complete, and has not changed since the host signed it.", "record intact",
	},
	"incomplete": {
		"Incomplete", "What is here has not changed since the host signed it, but it may not be the whole story.", "record INCOMPLETE",
	},
	"altered": {
		"Altered", "This record was changed or damaged, or the key or receipt given is not its own. Do not rely on it.", "record ALTERED: DO NOT RELY ON IT",
	},
}

var wording = template.FuncMap{
	"line":   line,
	"number": number,
	"word":   func(s string) string { return escape.Word([]byte(s)) },
	"date":   func(t *timestamppb.Timestamp) string { return t.AsTime().Format(time.DateTime) + " UTC" },
	"clock":  func(t *timestamppb.Timestamp) string { return t.AsTime().Format("15:04:05.000") },
	"lasted": func(c *glassboxv1.RecordCard) string {
		return span(c.GetLastTime().AsTime().Sub(c.GetFirstTime().AsTime()))
	},
	"indent":    func(depth int) int { return min(depth, maxIndent) },
	"rest":      func(r *glassboxv1.ListRowsResponse) uint64 { return r.GetTotal() - uint64(len(r.GetRows())) },
	"list":      func(heading, none string, t *glassboxv1.Tally) list { return list{heading, none, first(t, maxInList)} },
	"policy":    policy,
	"more":      more,
	"none":      none,
	"isolation": isolation,
}

// list is a tally under a column's heading, and what to say if it is empty.
type list struct {
	Heading, None string
	Tally         *glassboxv1.Tally
}

// line makes text visible and bounds it. The template sees to markup.
func line(s string) string {
	shown := []rune(escape.Line(s))
	if len(shown) <= maxLine {
		return string(shown)
	}
	return fmt.Sprintf("%s… (%s more characters)", string(shown[:maxLine]), number(uint64(len(shown)-maxLine)))
}

func number(n uint64) string {
	digits := strconv.FormatUint(n, 10)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func more(events uint64) string {
	if events == 1 {
		return "1 more event"
	}
	return number(events) + " more events"
}

// none says of an empty list what only a whole record could prove.
func none(o *glassboxv1.Overview, words string) string {
	if len(o.GetAbsent().GetItems()) > 0 {
		return "Not known: some events have no details."
	}
	if len(o.GetGaps().GetItems()) > 0 {
		return "Not known: the record has a gap."
	}
	return words
}

// isolation picks what of the setup belongs on the first page.
func isolation(facts []*glassboxv1.Fact) []*glassboxv1.Fact {
	return slices.DeleteFunc(slices.Clone(facts), func(f *glassboxv1.Fact) bool { return !strings.EqualFold(f.GetLabel(), "isolation") })
}

func span(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

// first cuts a tally to n items, and counts the events of the rest.
func first(t *glassboxv1.Tally, n int) *glassboxv1.Tally {
	n = min(n, len(t.GetItems()))
	cut := &glassboxv1.Tally{Items: t.GetItems()[:n], More: t.GetMore()}
	for _, item := range t.GetItems()[n:] {
		cut.More += item.GetCount()
	}
	return cut
}

func policy(lines []string) []string {
	if len(lines) <= maxPolicyLines {
		return lines
	}
	return append(lines[:maxPolicyLines:maxPolicyLines], fmt.Sprintf("# Left out: %d more lines.", len(lines)-maxPolicyLines))
}

// answer is a line of the summary.
type answer struct {
	Label, Section string
	*glassboxv1.Tally
}

func summarize(o *glassboxv1.Overview) (answers []answer) {
	add := func(label, section string, t *glassboxv1.Tally) {
		answers = append(answers, answer{label, section, first(t, maxInSummary)})
	}
	add("Ran", "processes", o.GetCommands())
	add("Needs attention", "attention", o.GetAlerts())
	add("Changed", "disk", o.GetChanges())
	add("Contacted", "network", o.GetContacted())
	add("Was refused", "attention", o.GetRefused())
	add("Packages", "packages", o.GetPackages())
	add("Secrets used", "secrets", o.GetSecrets())
	add("Files taken out", "disk", o.GetDownloads())
	add("Limits hit", "limits", o.GetLimits())
	add("Findings", "findings", o.GetFindings())
	if len(o.GetGaps().GetItems()) > 0 {
		add("Gaps", "gaps", o.GetGaps())
	}
	if len(o.GetUploads().GetItems()) > 0 {
		add("Uploaded, left as they were", "disk", o.GetUploads())
	}
	return answers
}
