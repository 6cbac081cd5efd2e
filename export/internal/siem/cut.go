package siem

import (
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/glassbox/glassbox/export/internal/jsonview"
	"github.com/glassbox/glassbox/ledger/record"
)

const (
	// leastRoom keeps digests, addresses and codes whole.
	leastRoom = 48
	ellipsis  = "…"
)

// fit writes the entry again with ever less of its detail, until the line is short enough.
func (f Format) fit(line []byte, e *entry, maxBytes int) []byte {
	write, start := formats[f.index].append, len(line)
	line = write(line, e)
	if maxBytes <= 0 || len(line)-start <= maxBytes {
		return line
	}
	e.uncut = len(line) - start
	for room := maxBytes; e.detail != nil && room >= leastRoom; room -= room / 4 {
		shorten(e.detail.ProtoReflect(), room)
		if line = write(line[:start], e); len(line)-start <= maxBytes {
			return line
		}
	}
	if e.State == record.Present {
		e.detail, e.state = nil, record.Withheld.String()
	}
	e.Ref, e.bare = "", true
	return write(line[:start], e)
}

// shorten leaves each text, and each list of texts, about room bytes.
func shorten(m protoreflect.Message, room int) {
	if len(m.GetUnknown()) > room {
		m.SetUnknown(nil)
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.FullName() == jsonview.KeptBytes: // Only its size is written.
		case field.IsMap():
			m.Clear(field)
		case field.IsList():
			list, left := value.List(), room
			for i := range list.Len() {
				if left <= 0 {
					list.Truncate(i)
					break
				}
				item, size := shortened(list.Get(i), left)
				list.Set(i, item)
				left -= size + 1
			}
		default:
			value, _ = shortened(value, room)
			m.Set(field, value)
		}
		return true
	})
}

// shortened also says how much room the value takes up.
func shortened(value protoreflect.Value, room int) (protoreflect.Value, int) {
	switch v := value.Interface().(type) {
	case string:
		return protoreflect.ValueOfString(clip(v, room)), len(v)
	case []byte:
		if len(v) > room {
			value = protoreflect.ValueOfBytes(slices.Concat(v[:boundary(v, room)], []byte(ellipsis)))
		}
		return value, len(v)
	case protoreflect.Message:
		shorten(v, max(room, leastRoom))
	}
	return value, leastRoom
}

// clip ends s with an ellipsis if it is longer than room bytes.
func clip(s string, room int) string {
	if len(s) <= room {
		return s
	}
	return s[:boundary(s, room)] + ellipsis
}

// boundary is where to cut s so that an ellipsis fits in room and no character is split.
func boundary[T string | []byte](s T, room int) int {
	end := max(0, room-len(ellipsis))
	for least := max(0, end-utf8.UTFMax+1); end > least && !utf8.RuneStart(s[end]); {
		end--
	}
	return end
}
