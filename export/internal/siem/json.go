package siem

import (
	"strconv"

	"github.com/glassbox/glassbox/export/internal/jsonview"
	"github.com/glassbox/glassbox/internal/event"
)

// appendJSON writes the form of docs/events.md, which may gain members but never lose one.
func appendJSON(line []byte, e *entry) []byte {
	line = strconv.AppendUint(append(line, `{"seq":`...), e.Seq, 10)
	line = appendMember(line, "time", e.Time.UTC().Format(timeLayout))
	line = appendMember(line, "kind", e.kind())
	line = appendMember(line, "source", e.Source)
	line = appendMember(line, "outcome", e.Outcome)
	line = appendMember(line, "session", e.session())
	line = appendMember(line, "hash", e.Hash.String())
	if e.Host != "" {
		line = appendMember(line, "host", e.Host)
	}
	if e.Tenant != "" {
		line = appendMember(line, "tenant", e.Tenant)
	}
	if e.uncut > 0 {
		line = appendNumber(append(line, `,"cut":true`...), "uncut_bytes", uint64(e.uncut))
	}
	if s := e.summary; s != nil {
		line = appendMember(append(line, `,"summary":{`...), "kind", s.Kind)
		if s.Change != "" {
			line = appendMember(line, "change", s.Change)
		}
		line = appendNumber(line, "count", s.Count)
		line = appendNumber(line, "last_seq", s.LastSeq)
		line = appendMember(line, "last_time", s.LastTime.UTC().Format(timeLayout))
		line = appendMember(line, "first_hash", s.FirstHash.String())
		line = append(appendMember(line, "last_hash", s.LastHash.String()), '}')
	}
	line = appendMember(line, "detail_state", e.state)
	if e.Ref != "" {
		line = jsonview.AppendHex(jsonview.AppendKey(line, "ref"), []byte(e.Ref))
	}
	switch {
	case e.detail != nil && e.whole:
		line = jsonview.AppendWhole(jsonview.AppendKey(line, "detail"), e.detail.ProtoReflect())
	case e.detail != nil:
		line = jsonview.AppendMessage(jsonview.AppendKey(line, "detail"), e.detail.ProtoReflect())
	case e.state == undecodable && (e.whole || e.Kind != event.DiskContent):
		line = jsonview.AppendBase64(jsonview.AppendKey(line, "detail"), e.Detail)
	}
	return append(line, '}')
}

func appendMember(line []byte, name, value string) []byte {
	return jsonview.AppendString(jsonview.AppendKey(line, name), value)
}

func appendNumber(line []byte, name string, value uint64) []byte {
	return strconv.AppendUint(jsonview.AppendKey(line, name), value, 10)
}
