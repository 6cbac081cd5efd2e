package export

import (
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const maxPatterns, maxPatternBytes = 64, 1024

// ParseWithholding returns what picks the events whose details a bundle is to
// leave out, or nil if nothing is asked for. Kinds are named as for ParseKinds. A
// pattern is tried on each text in a detail: on a list also as one line with
// spaces between, on a label also as NAME=VALUE, and on a digest in hexadecimal.
func ParseWithholding(kinds, patterns []string) (withheld func(record.Event) bool, err error) {
	if len(kinds) > maxPatterns || len(patterns) > maxPatterns {
		return nil, fmt.Errorf("at most %d kinds and %[1]d patterns can be withheld", maxPatterns)
	}
	picked, err := ParseKinds(kinds)
	if err != nil {
		return nil, err
	}
	compiled := make(matcher, len(patterns))
	for i, pattern := range patterns {
		if pattern == "" {
			return nil, errors.New("a pattern to withhold is empty")
		} else if len(pattern) > maxPatternBytes {
			return nil, fmt.Errorf("a pattern to withhold is over the limit of %d bytes", maxPatternBytes)
		}
		if compiled[i], err = regexp.Compile(pattern); err != nil {
			return nil, fmt.Errorf(`a pattern to withhold: %w; put \Q before text that is meant literally`, err)
		}
	}
	if len(kinds)+len(patterns) > 0 {
		withheld = func(e record.Event) bool { return len(kinds) > 0 && picked.Match(e.Kind) || compiled.detail(e.Detail) }
	}
	return withheld, nil
}

type matcher []*regexp.Regexp

func (m matcher) text(text string) bool {
	return text != "" && slices.ContainsFunc(m, func(r *regexp.Regexp) bool { return r.MatchString(text) })
}

func (m matcher) detail(encoded []byte) bool {
	if len(m) == 0 {
		return false
	}
	var detail glassboxv1.Detail
	if proto.Unmarshal(encoded, &detail) != nil {
		return m.text(string(encoded))
	}
	return m.message(detail.ProtoReflect())
}

func (m matcher) message(message protoreflect.Message) bool {
	for field, value := range message.Range {
		if m.field(field, value) {
			return true
		}
	}
	// A later release may have written fields that this one does not know.
	return m.text(string(message.GetUnknown()))
}

func (m matcher) field(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
	switch {
	case field.IsMap():
		for key, entry := range value.Map().Range {
			if m.text(key.String()) || m.value(field.MapValue(), entry) || m.text(key.String()+"="+textOf(entry)) {
				return true
			}
		}
		return false
	case field.IsList():
		words := make([]string, value.List().Len())
		for i := range words {
			if m.value(field, value.List().Get(i)) {
				return true
			}
			words[i] = textOf(value.List().Get(i))
		}
		return m.text(strings.TrimSpace(strings.Join(words, " ")))
	}
	return m.value(field, value)
}

func (m matcher) value(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
	switch {
	case field.Message() != nil:
		return m.message(value.Message())
	case field.Kind() == protoreflect.BytesKind && strings.HasSuffix(string(field.Name()), "sha256"):
		return m.text(hex.EncodeToString(value.Bytes()))
	}
	return m.text(textOf(value))
}

// textOf is empty for what is not text, such as a number.
func textOf(value protoreflect.Value) string {
	switch text := value.Interface().(type) {
	case string:
		return text
	case []byte:
		return string(text)
	}
	return ""
}
