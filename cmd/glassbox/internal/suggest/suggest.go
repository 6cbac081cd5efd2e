// Package suggest turns a session's record into the smallest readable policy
// that would have allowed what the session did and tried.
//
// The workload chose what it tried. So an entry that grants what was refused,
// or more than was seen, carries a REVIEW comment, and no metadata address is
// ever opened. The result always compiles, and fits a policy file.
package suggest

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/glassbox/glassbox/cmd/glassbox/internal/policytext"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Policy returns the text of a policy file.
func Policy(events iter.Seq2[record.Event, error]) (string, error) {
	a, err := read(events)
	if err != nil {
		return "", err
	}
	d := &draft{
		activity: a, rules: list[*glassboxv1.NetworkRule]{most: 1024},
		sources: list[*glassboxv1.Registry]{most: 64}, allowed: list[*glassboxv1.PackageRule]{most: 10000},
	}
	needs := a.sortedNeeds()
	d.addRegistries(needs)
	d.addPackages()
	if err := d.addRules(needs); err != nil {
		return "", err
	}
	return d.text(), nil
}

// draft is the suggestion as it grows.
type draft struct {
	*activity
	rules   list[*glassboxv1.NetworkRule]
	sources list[*glassboxv1.Registry]
	allowed list[*glassboxv1.PackageRule]
	// metadata are rules that are shown and not applied.
	metadata []string
}

// maxListBytes keeps all lists together within a policy file's 1 MiB.
const maxListBytes = 300 << 10

// list is a list of the policy, up to what a policy can hold.
type list[T any] struct {
	entries           []T
	lines             []string
	most, size, extra int
	// reviews counts the entries that are marked.
	reviews int
}

func (l *list[T]) add(entry T, text string, review []string) {
	if text = "- " + text; len(review) > 0 {
		text += "  " + policytext.Comment("REVIEW: "+strings.Join(review, "; "))
	}
	if len(l.entries) >= l.most || l.size+len(text) > maxListBytes {
		l.extra++
		return
	}
	l.entries, l.lines, l.size = append(l.entries, entry), append(l.lines, text), l.size+len(text)+len("    \n")
	l.reviews += min(len(review), 1)
}

func (l *list[T]) write(out *strings.Builder, key string) {
	if len(l.lines) > 0 {
		fmt.Fprintf(out, "  %s:\n    %s\n", key, strings.Join(l.lines, "\n    "))
	}
	if l.extra > 0 {
		fmt.Fprintf(out, "    # REVIEW: %d more do not fit in a policy; wider entries would cover them\n", l.extra)
	}
}

func (d *draft) text() string {
	var out strings.Builder
	out.WriteString("# Allows what the session did and tried. Its policy's denials, pins and limits are not kept.\n")
	if d.rules.reviews+d.sources.reviews+d.allowed.reviews > 0 {
		out.WriteString("# The workload chose what it tried: remove each marked entry that you do not want.\n" +
			"# A refusal hides the steps after it, so a run under this policy may show more.\n")
	}
	if d.unread > 0 {
		fmt.Fprintf(&out, "# REVIEW: %d events are left out, as withheld, erased or part of a flood.\n", d.unread)
	}

	section(&out, "network", len(d.rules.lines))
	d.rules.write(&out, "allow")
	comments(&out, "Cloud metadata hands out this host's credentials, so these stay shut:", d.metadata)
	comments(&out, "No policy allows:", slices.Sorted(maps.Keys(d.impossible)))

	section(&out, "packages", len(d.sources.lines)+len(d.allowed.lines))
	d.sources.write(&out, "registries")
	d.allowed.write(&out, "allow")
	if unused := d.onlyIndexed(); len(unused) > 0 {
		out.WriteString("  deny:\n")
		for _, rule := range unused {
			fmt.Fprintf(&out, "    - %s  # it read only the index\n", policytext.Entry(rule))
		}
	}

	if surroundings := d.surroundings(); surroundings != "" && !d.served {
		out.WriteString("gateway:  # only for `run` and the server's configuration\n" + surroundings)
	}
	return out.String()
}

// surroundings repeats the gateway section, which was sealed without the proxy's credentials.
func (d *draft) surroundings() (text string) {
	for _, setting := range [][2]string{{"proxy", d.gateway.GetProxy()}, {"ca_file", d.gateway.GetCaFile()}, {"dns", d.gateway.GetDns()}} {
		if setting[1] != "" {
			text += fmt.Sprintf("  %s: %s\n", setting[0], policytext.Text(setting[1]))
		}
	}
	for i, name := range d.gateway.GetNoProxy() {
		if i == 0 {
			text += "  no_proxy:\n"
		}
		text += "    - " + policytext.Text(name) + "\n"
	}
	for i, name := range slices.Sorted(maps.Keys(d.hosts)) {
		if i == 0 {
			text += "  hosts:\n"
		}
		text += fmt.Sprintf("    %s: %s\n", policytext.Text(name), policytext.Text(d.hosts[name]))
	}
	return text
}

// section writes an empty one too, since one that is left out inherits from above.
func section(out *strings.Builder, key string, entries int) {
	if entries == 0 {
		out.WriteString(key + ": {}\n")
	} else {
		out.WriteString(key + ":\n")
	}
}

func comments(out *strings.Builder, heading string, lines []string) {
	const most = 20
	if len(lines) == 0 {
		return
	}
	out.WriteString("  # " + heading + "\n")
	for _, line := range lines[:min(len(lines), most)] {
		out.WriteString("  " + policytext.Comment(fmt.Sprintf("- %.300s", line)) + "\n")
	}
	if len(lines) > most {
		fmt.Fprintf(out, "  # and %d more\n", len(lines)-most)
	}
}
