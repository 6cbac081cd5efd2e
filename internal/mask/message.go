package mask

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Glassbox itself chooses what these hold, and programs act on it. Were they
// masked, a caller could blank who acted, or why, by calling that a secret.
var (
	ownMessages = []protoreflect.Name{"Caller", "Policy", "Runtime", "Template", "Coverage"}
	ownFields   = []protoreflect.Name{
		"reason", "rule", "limit", "limits_hit", "state", "protocol", "manager", "result", "via", "action", "operation", "checked",
		"change", "differs", "occasion", "call", "examined",
	}
)

// Detail masks an event's detail in place, and marks it if that changed it.
func (s *Set) Detail(detail *glassboxv1.Detail) {
	if s != nil && s.message(detail.ProtoReflect()) {
		detail.Masked = true
	}
}

func (s *Set) message(m protoreflect.Message) (changed bool) {
	if slices.Contains(ownMessages, m.Descriptor().Name()) {
		return false
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case slices.Contains(ownFields, field.Name()) || strings.HasSuffix(string(field.Name()), "sha256"):
		case field.IsList():
			for i, list := 0, value.List(); i < list.Len(); i++ {
				if masked, ok := s.value(list.Get(i)); ok {
					list.Set(i, masked)
					changed = true
				}
			}
		case field.IsMap():
			value.Map().Range(func(key protoreflect.MapKey, entry protoreflect.Value) bool {
				if masked, ok := s.value(entry); ok {
					value.Map().Set(key, masked)
					changed = true
				}
				return true
			})
		default:
			if masked, ok := s.value(value); ok {
				m.Set(field, masked)
				changed = true
			}
		}
		return true
	})
	return changed
}

func (s *Set) value(value protoreflect.Value) (_ protoreflect.Value, changed bool) {
	switch held := value.Interface().(type) {
	case []byte:
		masked, changed := s.Bytes(held)
		return protoreflect.ValueOfBytes(masked), changed
	case string:
		masked, changed := s.Bytes([]byte(held))
		return protoreflect.ValueOfString(strings.ToValidUTF8(string(masked), "\uFFFD")), changed
	case protoreflect.Message:
		return value, s.message(held)
	}
	return value, false
}
