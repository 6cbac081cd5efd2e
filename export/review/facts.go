package review

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"buf.build/go/protoyaml"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/glassbox/glassbox/export/internal/timeline"
	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	maxLabels = 64
	// maxLines is how many lines one label of the facts gets.
	maxLines = 32
	// A policy shows maxListed entries of a list, and maxPolicyLines in all.
	maxListed, maxPolicyLines = 200, 4000
)

func facts(alert bool, fields ...timeline.Field) (all []*glassboxv1.Fact) {
	for _, field := range fields {
		for i, line := range field.Lines {
			if i == maxLines {
				all = append(all, &glassboxv1.Fact{Label: field.Label, Text: fmt.Sprintf("and %d more", len(field.Lines)-i), Alert: alert})
				break
			}
			if line != "" {
				all = append(all, &glassboxv1.Fact{Label: field.Label, Text: clip(line), Alert: alert})
			}
		}
	}
	return all
}

func field(label string, lines ...string) timeline.Field {
	return timeline.Field{Label: label, Lines: lines}
}

func unknown(e timeline.Event) string { return "not known: the details are " + e.Absent }

func (s *summary) open(e timeline.Event) {
	open := e.Detail.GetSessionOpen()
	if e.Detail == nil {
		s.setting = facts(true, field("caller", unknown(e)), field("isolation", unknown(e)), field("policy", unknown(e)))
	}
	if open == nil {
		return
	}
	template := open.GetTemplate()
	if s.card.Template = shown(template.GetName()); template.GetVersion() > 0 {
		s.card.Template += fmt.Sprint(":", template.GetVersion())
	}
	s.card.StartedBy, s.card.Labels = clip(timeline.Identity(open.GetCaller())), map[string]string{}
	names := slices.Sorted(maps.Keys(open.GetLabels()))
	for _, name := range names[:min(len(names), maxLabels)] {
		s.card.Labels[shown(name)] = shown(open.GetLabels()[name])
	}
	// A client makes a link of it, so it must be an id and nothing else.
	if parent, err := record.ParseStreamID(open.GetParent().GetSessionId()); err == nil {
		s.parent = parent.String()
	}
	var volumes []string
	for _, v := range open.GetVolumes() {
		access := "writable"
		if v.GetReadOnly() {
			access = "read-only"
		}
		volumes = append(volumes, fmt.Sprintf("%s at %s, %s", shown(v.GetName()), escape.Word([]byte(v.GetPath())), access))
	}
	s.setting = facts(false, append(timeline.Setting(open),
		field("started from", strings.ReplaceAll(shown(open.GetStartedFrom()), "_", " ")), field("volumes", volumes...))...)
	for _, fact := range s.setting {
		fact.Alert = fact.GetLabel() == "isolation" &&
			(strings.HasPrefix(fact.GetText(), "NOT jailed") || strings.HasSuffix(fact.GetText(), "(no hardware isolation)"))
	}
	s.policy = policyLines(open.GetPolicy())
}

func (s *summary) close(e timeline.Event, words timeline.Words) {
	end := e.Detail.GetSessionClose()
	s.ending = append(
		facts(words.Alert, field("ended", strings.TrimPrefix(words.Text, "session closed: "))),
		facts(false, field("used", timeline.Usage(end.GetUsage())))...)
	if s.coverage = facts(true, field("incomplete", "the record has no coverage statement")); end.GetCoverage() != nil {
		watched, lacking := timeline.Coverage(end.GetCoverage())
		s.coverage = append(facts(false, watched...), facts(true, lacking...)...)
	} else if e.Detail == nil {
		s.coverage = facts(true, field("incomplete", unknown(e)))
	}
}

func policyLines(policy *glassboxv1.Policy) (lines []string) {
	if proto.Size(policy) == 0 {
		return nil
	}
	policy, room := proto.CloneOf(policy), maxPolicyLines
	shortened := trim(policy.ProtoReflect(), &room)
	text, err := protoyaml.MarshalOptions{UseProtoNames: true, Indent: 2}.Marshal(policy)
	if err != nil {
		return []string{"# It cannot be shown: " + clip(escape.Line(err.Error()))}
	}
	for line := range strings.Lines(string(text)) {
		if len(lines) == maxPolicyLines {
			shortened = true
			break
		}
		lines = append(lines, clip(escape.Line(strings.TrimSuffix(line, "\n"))))
	}
	if shortened {
		lines = slices.Insert(lines, 0, "# Long lists are shortened. `glassbox events --format json` has the whole policy.")
	}
	return lines
}

// trim shortens the lists in m, while room lasts, and reports whether any lost an entry.
func trim(m protoreflect.Message, room *int) (shortened bool) {
	all := m.Descriptor().Fields()
	for i := range all.Len() {
		switch field := all.Get(i); {
		case !m.Has(field) || field.IsMap():
		case field.IsList():
			list := m.Mutable(field).List()
			kept := min(list.Len(), maxListed, *room)
			shortened, *room = shortened || kept < list.Len(), *room-kept
			list.Truncate(kept)
			for at := 0; at < kept && field.Message() != nil; at++ {
				shortened = trim(list.Get(at).Message(), room) || shortened
			}
		case field.Message() != nil:
			shortened = trim(m.Mutable(field).Message(), room) || shortened
		}
	}
	return shortened
}
