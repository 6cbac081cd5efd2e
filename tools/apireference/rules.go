package main

import (
	"fmt"
	"strconv"
	"strings"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
)

// phrases words each protovalidate rule. VALUE stands for the rule's value.
var phrases = map[protoreflect.Name]string{
	"required":     "required",
	"ignore":       "may be left out",
	"pattern":      "matches VALUE",
	"prefix":       "starts with VALUE",
	"not_contains": "holds no VALUE",
	"min_len":      "length at least VALUE",
	"max_len":      "length at most VALUE",
	"max_bytes":    "at most VALUE bytes",
	"min_items":    "at least VALUE in the list",
	"max_items":    "at most VALUE in the list",
	"max_pairs":    "at most VALUE entries",
	"unique":       "no repeats",
	"defined_only": "a known value",
	"in":           "one of VALUE",
	"not_in":       "not VALUE",
	"gt":           "above VALUE",
	"gte":          "at least VALUE",
	"lt":           "below VALUE",
	"lte":          "at most VALUE",
	"items":        "each (VALUE)",
	"keys":         "keys (VALUE)",
	"values":       "values (VALUE)",
}

// describeRules fails on a rule that it cannot word, so that none goes unsaid.
func describeRules(field protoreflect.FieldDescriptor) (string, error) {
	rules, _ := proto.GetExtension(field.Options(), validate.E_Field).(*validate.FieldRules)
	text, err := word(rules.ProtoReflect())
	if err != nil {
		return "", fmt.Errorf("%s: %w", field.FullName(), err)
	}
	return text, nil
}

func word(rules protoreflect.Message) (string, error) {
	var parts []string
	fields := rules.Descriptor().Fields()
	for i := range fields.Len() {
		rule := fields.Get(i)
		if !rules.Has(rule) {
			continue
		}
		phrase, known := phrases[rule.Name()]
		if group := rule.ContainingOneof(); group != nil && group.Name() == "type" {
			phrase = "VALUE"
		} else if !known {
			return "", fmt.Errorf("add the rule %s to the phrases in tools/apireference", rule.Name())
		}
		value, err := wordValue(rules.Get(rule))
		if err != nil {
			return "", err
		}
		parts = append(parts, strings.Replace(phrase, "VALUE", value, 1))
	}
	return strings.Join(parts, ", "), nil
}

func wordValue(value protoreflect.Value) (string, error) {
	switch v := value.Interface().(type) {
	case string:
		if v == "\x00" {
			return "NUL", nil
		}
		if !strconv.CanBackquote(v) {
			v = strconv.Quote(v)
		}
		return "`" + v + "`", nil
	case protoreflect.List:
		var items []string
		for i := range v.Len() {
			items = append(items, v.Get(i).String())
		}
		return strings.Join(items, " or "), nil
	case protoreflect.Message:
		if duration, ok := v.Interface().(*durationpb.Duration); ok {
			return duration.AsDuration().String(), nil
		}
		return word(v)
	}
	return value.String(), nil
}
