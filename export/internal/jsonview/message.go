// Package jsonview spells protobuf messages as JSON that suits jq.
//
// Unlike protobuf's own JSON, paths and arguments are strings, digests are hex
// and 64-bit integers are numbers. Nothing is lost but the bytes of kept files,
// which must be asked for, and the result is one line that is safe to show on a
// terminal. It works by reflection, so a new message needs no code here.
package jsonview

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/glassbox/glassbox/internal/escape"
)

// KeptBytes is the field that holds a kept file's contents.
const KeptBytes protoreflect.FullName = "glassbox.v1.DiskContent.data"

// AppendMessage appends m as an object. A field at its zero value is spelled
// out, unless the message can tell that it was never set. Of KeptBytes it gives
// only the size.
func AppendMessage(out []byte, m protoreflect.Message) []byte { return view{}.appendMessage(out, m) }

// AppendWhole is AppendMessage with KeptBytes too.
func AppendWhole(out []byte, m protoreflect.Message) []byte {
	return view{whole: true}.appendMessage(out, m)
}

type view struct{ whole bool }

func (v view) appendMessage(out []byte, m protoreflect.Message) []byte {
	if d, ok := m.Interface().(*durationpb.Duration); ok {
		return strconv.AppendFloat(out, float64(d.AsDuration())/1e9, 'f', -1, 64)
	}
	out = append(out, '{')
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); !field.HasPresence() || m.Has(field) {
			out = v.appendField(AppendKey(out, string(field.Name())), field, m.Get(field))
		}
	}
	if unknown := m.GetUnknown(); len(unknown) > 0 {
		out = AppendBase64(AppendKey(out, "unknown_fields"), unknown)
	}
	return append(out, '}')
}

func (v view) appendField(out []byte, field protoreflect.FieldDescriptor, value protoreflect.Value) []byte {
	switch {
	case field.IsList():
		out = append(out, '[')
		for i := range value.List().Len() {
			if i > 0 {
				out = append(out, ',')
			}
			out = v.appendValue(out, field, value.List().Get(i))
		}
		return append(out, ']')
	case field.IsMap():
		entries := map[string]protoreflect.Value{}
		for key, entry := range value.Map().Range {
			entries[key.String()] = entry
		}
		out = append(out, '{')
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			out = v.appendValue(AppendKey(out, key), field.MapValue(), entries[key])
		}
		return append(out, '}')
	default:
		return v.appendValue(out, field, value)
	}
}

func (v view) appendValue(out []byte, field protoreflect.FieldDescriptor, value protoreflect.Value) []byte {
	switch field.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return v.appendMessage(out, value.Message())
	case protoreflect.StringKind:
		return AppendString(out, value.String())
	case protoreflect.BytesKind:
		if field.FullName() == KeptBytes {
			return v.appendKept(out, value.Bytes())
		}
		if strings.HasSuffix(string(field.Name()), "sha256") {
			return AppendHex(out, value.Bytes())
		}
		return AppendString(out, string(value.Bytes()))
	case protoreflect.EnumKind:
		if known := field.Enum().Values().ByNumber(value.Enum()); known != nil {
			return AppendString(out, string(known.Name()))
		}
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		if f := value.Float(); math.IsNaN(f) || math.IsInf(f, 0) {
			return AppendString(out, value.String())
		}
	}
	return fmt.Append(out, value.Interface())
}

func (v view) appendKept(out, data []byte) []byte {
	out = strconv.AppendInt(append(out, `{"size":`...), int64(len(data)), 10)
	if v.whole {
		out = append(base64.StdEncoding.AppendEncode(append(out, `,"base64":"`...), data), '"')
	}
	return append(out, '}')
}

// AppendKey starts a member of the object that out has opened.
func AppendKey(out []byte, name string) []byte {
	if out[len(out)-1] != '{' {
		out = append(out, ',')
	}
	return append(AppendString(out, name), ':')
}

// AppendString appends s as a string if it is UTF-8, and else as AppendBase64.
func AppendString(out []byte, s string) []byte {
	if !utf8.ValidString(s) {
		return AppendBase64(out, []byte(s))
	}
	out = append(out, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			out = append(out, '\\', byte(r))
		case r == '\n':
			out = append(out, `\n`...)
		case escape.Hidden(r):
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		default:
			out = utf8.AppendRune(out, r)
		}
	}
	return append(out, '"')
}

// AppendBase64 appends {"base64": ...}. No string can be mistaken for it.
func AppendBase64(out, b []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(out, `{"base64":"`...), b), `"}`...)
}

// AppendHex appends b as a string of hex digits.
func AppendHex(out, b []byte) []byte {
	return append(hex.AppendEncode(append(out, '"'), b), '"')
}
