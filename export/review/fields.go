package review

import (
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/glassbox/glassbox/export/internal/jsonview"
	"github.com/glassbox/glassbox/internal/escape"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	longestValue  = 64 << 10
	maxFields     = 4096
	maxFieldBytes = 1 << 20
)

// fields is a detail laid flat.
type fields struct {
	facts          []*glassboxv1.Fact
	bytes, omitted int
}

// fieldsOf leaves out only what is empty or was never set.
func fieldsOf(detail *glassboxv1.Detail) []*glassboxv1.Fact {
	if detail == nil {
		return nil
	}
	var f fields
	if f.addMessage("", detail.ProtoReflect()); f.omitted > 0 {
		f.facts = append(f.facts, &glassboxv1.Fact{Label: "…", Text: fmt.Sprintf("%d more, which `glassbox events --format json` shows", f.omitted)})
	}
	return f.facts
}

func (f *fields) addMessage(prefix string, m protoreflect.Message) {
	all := m.Descriptor().Fields()
	for i := range all.Len() {
		field := all.Get(i)
		switch path, value := prefix+string(field.Name()), m.Get(field); {
		case field.IsList():
			for at := range value.List().Len() {
				f.add(fmt.Sprintf("%s[%d]", path, at), field, value.List().Get(at))
			}
		case field.IsMap():
			entries := map[string]protoreflect.Value{}
			for key, entry := range value.Map().Range {
				entries[key.String()] = entry
			}
			for _, key := range slices.Sorted(maps.Keys(entries)) {
				f.add(path+"["+clip(escape.Word([]byte(key)))+"]", field.MapValue(), entries[key])
			}
		case m.Has(field), !field.HasPresence() && field.Kind() != protoreflect.StringKind && field.Kind() != protoreflect.BytesKind:
			f.add(path, field, value)
		}
	}
	if unknown := m.GetUnknown(); len(unknown) > 0 && f.room() {
		f.put(prefix+"unknown_fields", cut(unknown, hex.EncodeToString))
	}
}

func (f *fields) add(path string, field protoreflect.FieldDescriptor, value protoreflect.Value) {
	if !f.room() {
		return
	}
	switch v := value.Interface().(type) {
	case protoreflect.Message:
		if d, ok := v.Interface().(*durationpb.Duration); ok {
			f.put(path, d.AsDuration().String())
		} else {
			f.addMessage(path+".", v)
		}
	case string:
		f.put(path, cut([]byte(v), escape.Text))
	case []byte:
		switch {
		case field.FullName() == jsonview.KeptBytes:
			f.put(path+".size", fmt.Sprint(len(v)))
		case strings.HasSuffix(string(field.Name()), "sha256"):
			f.put(path, cut(v, hex.EncodeToString))
		default:
			f.put(path, cut(v, escape.Text))
		}
	case uint32:
		if field.Name() == "mode" {
			f.put(path, fmt.Sprintf("%#o", v))
		} else {
			f.put(path, fmt.Sprint(v))
		}
	default:
		f.put(path, fmt.Sprint(v))
	}
}

// room counts a field as omitted if there is none for it.
func (f *fields) room() bool {
	if len(f.facts) < maxFields && f.bytes < maxFieldBytes {
		return true
	}
	f.omitted++
	return false
}

func (f *fields) put(path, text string) {
	f.facts, f.bytes = append(f.facts, &glassboxv1.Fact{Label: path, Text: text}), f.bytes+len(path)+len(text)
}

func cut(value []byte, spell func([]byte) string) string {
	if len(value) <= longestValue {
		return spell(value)
	}
	return fmt.Sprintf("%s … [cut: %d bytes in all]", spell(value[:longestValue]), len(value))
}
