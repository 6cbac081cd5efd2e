package timeline

import (
	"fmt"
	"maps"
	"slices"

	"github.com/glassbox/glassbox/internal/escape"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func (t *Timeline) writeHeader(first Event) {
	if t.options.Only == nil {
		fmt.Fprintln(t.out, t.paint(major, "Session "+first.Session.String()))
		t.writeField(plain, "started", first.Time.UTC().Format("2006-01-02 15:04:05.000 UTC"))
		if open := first.Detail.GetSessionOpen(); open != nil {
			t.writeSetting(open)
		}
		fmt.Fprintln(t.out)
	}
	fmt.Fprintln(t.out, t.paint(major, fmt.Sprintf("  "+columns+"WHAT", "SEQ", "SECONDS", "SOURCE", "PID")))
}

func (t *Timeline) writeSetting(open *glassboxv1.SessionOpen) {
	for _, field := range Setting(open) {
		t.writeField(plain, field.Label, field.Lines...)
	}
	t.writeField(plain, "labels", wrap(labels(open.GetLabels()))...)
}

// Field is a label and its lines, of which any may be empty.
type Field struct {
	Label string
	Lines []string
}

func field(label string, lines ...string) Field { return Field{label, lines} }

// Setting says how a session was set up.
func Setting(open *glassboxv1.SessionOpen) []Field {
	caller, runtime, template := open.GetCaller(), open.GetRuntime(), open.GetTemplate()
	return []Field{
		field("caller", join(
			callerName(caller),
			when(caller.GetTenant() != "", "tenant %s", text(caller.GetTenant())),
			when(open.GetGlassboxVersion() != "", "Glassbox %s", text(open.GetGlassboxVersion())))),
		field("isolation",
			when(runtime != nil, "%s %s, %s", text(runtime.GetDriver()), text(runtime.GetVersion()), text(runtime.GetIsolation()))+
				when(runtime.GetIsolation() == "emulated", " (no hardware isolation)"),
			when(len(runtime.GetJail()) > 0, "jailed by: %s", list(runtime.GetJail())),
			when(len(runtime.GetJailMissing()) > 0, "NOT jailed by: %s", list(runtime.GetJailMissing()))),
		field("template", when(template != nil, "%s, kernel %s, root %s",
			text(template.GetName())+when(template.GetVersion() > 0, ":%d", template.GetVersion()), text(template.GetKernelRelease()), digest(template.GetRootSha256()))),
		field("limits", limits(open.GetLimits())),
		field("policy", policy(open.GetPolicy()), filePolicy(open.GetPolicy().GetFiles())),
		field("network", networkPolicy(open.GetPolicy().GetNetwork()), packagePolicy(open.GetPolicy().GetPackages()), higherLevels(open.GetPolicy())),
		field("evidence", evidencePolicy(open.GetPolicy().GetEvidence())),
	}
}

func limits(l *glassboxv1.Limits) string {
	return join(
		when(l.GetMemoryBytes() > 0, "%s memory", size(l.GetMemoryBytes())),
		when(l.GetDiskBytes() > 0, "%s disk", size(l.GetDiskBytes())),
		when(l.GetProcesses() > 0, "%s", count(l.GetProcesses(), "process")),
		when(l.GetCpuMillis() > 0, "%g CPU", float64(l.GetCpuMillis())/1000),
		when(l.GetExecutionTime().AsDuration() > 0, "%s a command", duration(l.GetExecutionTime())),
		when(l.GetLifetime().AsDuration() > 0, "%s in all", duration(l.GetLifetime())))
}

func policy(p *glassboxv1.Policy) string {
	reads := "reads of " + count(len(p.GetReads().GetSensitive()), "sensitive path") + " are recorded"
	if p.GetReads().GetAll() {
		reads = "all reads are recorded"
	}
	nested := "refused"
	if p.GetAllowNestedNamespaces() {
		nested = "ALLOWED, so a path may be relative to a root that the process chose"
	}
	return join(reads,
		when(p.GetMinIsolation() != "", "isolation at least %s", text(p.GetMinIsolation())),
		"nested namespaces are "+nested,
		when(len(p.GetMask()) > 0, "%s to mask", count(len(p.GetMask()), "pattern")))
}

func filePolicy(p *glassboxv1.FilePolicy) string {
	return join(
		when(len(p.GetWritable()) > 0, "callers write only to [%s]", list(p.GetWritable())),
		when(len(p.GetExportable()) > 0, "callers read only from [%s]", list(p.GetExportable())),
		when(p.GetMaxUploadBytes() > 0, "%s an upload", size(p.GetMaxUploadBytes())),
		when(p.GetMaxDownloadBytes() > 0, "%s a download", size(p.GetMaxDownloadBytes())),
		when(len(p.GetScanner()) > 0, "downloads are scanned"))
}

func labels(given map[string]string) []string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(given)) {
		pairs = append(pairs, escape.Word([]byte(name))+"="+escape.Word([]byte(given[name])))
	}
	return pairs
}
