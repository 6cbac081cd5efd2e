package timeline

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/glassbox/glassbox/internal/event"
)

func keyRotation(s subject) line {
	rotation := s.Detail.GetKeyRotation()
	l := line{level: major, text: "signing key changed to " + s.cut(word(rotation.GetNewKey())), note: "from " + s.cut(word(rotation.GetOldKey()))}
	if rotation.GetOldKeyLost() {
		l.level, l.text = alert, "OLD KEY LOST: "+l.text
	}
	return l
}

func witnessChange(s subject) line {
	change := s.Detail.GetWitnessChange()
	policy := s.cut(text(strings.ReplaceAll(strings.TrimSpace(change.GetPolicy()), "\n", "; ")))
	return line{
		level: major,
		text:  "witnesses changed to: " + policy + when(policy == "", "NONE"),
		note:  when(change.GetTimestamps() != "", "timestamps from %s", s.cut(word(change.GetTimestamps()))),
	}
}

func privacyAction(s subject) line {
	action := s.Detail.GetPrivacy()
	about := "the tenant"
	if action.GetSessionId() != "" {
		about = "session " + s.cut(word(action.GetSessionId()))
	}
	l := line{level: major, note: s.cut(text(action.GetReason()))}
	switch s.Kind {
	case event.Erasure:
		l.text = "erased the details of " + count(action.GetEvents(), "event") + " of " + about
	case event.Withholding:
		l.text = "withheld the details of " + count(action.GetEvents(), "event") + " from a bundle of " + about
	default:
		l.text = "legal hold " + s.cut(word(action.GetHold())) + " on " + about + when(s.Kind == event.HoldEnd, " ended")
	}
	return l
}

func templateAction(s subject) line {
	action := s.Detail.GetTemplate()
	l := line{level: major, text: fmt.Sprintf("template %s:%d", s.cut(word(action.GetName())), action.GetVersion()), note: s.cut(word(action.GetDigest()))}
	switch {
	case s.Kind == event.TemplateDelete:
		l.text += " deleted"
	case action.GetSessionId() != "":
		l.text += " built in session " + s.cut(word(action.GetSessionId()))
	default:
		l.text += " imported from " + s.cut(word(cmp.Or(action.GetImage(), action.GetImageId())))
	}
	return l
}
