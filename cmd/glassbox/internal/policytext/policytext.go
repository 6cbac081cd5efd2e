// Package policytext writes the entries of a policy file, each on one line.
//
// Whatever text goes in, a YAML reader gets that text back and nothing else,
// and a terminal sees no control character.
package policytext

import (
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/glassbox/glassbox/internal/escape"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

var needsNoQuotes = regexp.MustCompile(`^[A-Za-z0-9/]([A-Za-z0-9/._:@+~%*-]*[A-Za-z0-9/*])?$`)

// Text writes a string.
func Text(text string) string {
	var read any
	// Reading it back finds what would be a number, a date, a boolean or null.
	if needsNoQuotes.MatchString(text) && yaml.Unmarshal([]byte(text), &read) == nil && read == text {
		return text
	}
	// YAML has all of Go's escapes.
	return strconv.QuoteToASCII(text)
}

// Comment writes a comment.
func Comment(text string) string { return "# " + escape.Line(text) }

// Entry writes a message whose fields are texts, numbers, booleans and lists of them.
func Entry(message proto.Message) string {
	var written []string
	entry := message.ProtoReflect()
	for i, fields := 0, entry.Descriptor().Fields(); i < fields.Len(); i++ {
		field := fields.Get(i)
		if !entry.Has(field) {
			continue
		}
		written = append(written, field.TextName()+": "+value(entry.Get(field)))
	}
	return "{" + strings.Join(written, ", ") + "}"
}

func value(v protoreflect.Value) string {
	switch v := v.Interface().(type) {
	case string:
		return Text(v)
	case protoreflect.List:
		items := make([]string, v.Len())
		for i := range items {
			items[i] = value(v.Get(i))
		}
		return "[" + strings.Join(items, ", ") + "]"
	default:
		return fmt.Sprint(v)
	}
}

// Rule writes a network rule, as one word where one will do.
func Rule(rule *glassboxv1.NetworkRule) string {
	word := rule.GetHost() + rule.GetCidr()
	switch {
	case rule.GetHost() != "" && rule.GetCidr() != "", rule.GetInspect(), len(rule.GetMethods())+len(rule.GetPaths()) > 0:
	case len(rule.GetPorts()) == 0:
		return Text(word)
	case len(rule.GetPorts()) == 1 && rule.GetHost() != "":
		return Text(net.JoinHostPort(word, fmt.Sprint(rule.GetPorts()[0])))
	}
	return Entry(rule)
}
