// Apireference is the buf plugin that writes docs/api-reference.md: every
// service, and every message that they use, with its comments and rules.
package main

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/pluginpb"
)

const (
	apiPackage = "glassbox.v1"
	preface    = "<!-- Generated from proto/ by `make generate`. DO NOT EDIT. -->" + `

# API reference

[The guide](api.md) shows how to call these methods, and [errors](errors.md) how they fail.
A method's path is ` + "`/glassbox.v1.SERVICE/METHOD`" + `. Fields have their JSON names here; requests may also
use the proto's ` + "`snake_case`" + `. In JSON, bytes are base64, 64-bit integers are strings, a duration
is like ` + "`\"1.5s\"`" + `, a timestamp is RFC 3339, and a field at its zero value is left out.
A request that breaks a rule is refused with an error that names the field.
`
)

func main() {
	protogen.Options{}.Run(func(plugin *protogen.Plugin) error {
		plugin.SupportedFeatures = uint64(pluginpb.CodeGeneratorResponse_FEATURE_PROTO3_OPTIONAL)
		r := reference{out: plugin.NewGeneratedFile("api-reference.md", ""), seen: map[protoreflect.FullName]bool{}}
		return r.write(plugin.Files)
	})
}

type reference struct {
	out  *protogen.GeneratedFile
	seen map[protoreflect.FullName]bool
	// These are the types that fields have referred to so far.
	messages []*protogen.Message
	enums    []*protogen.Enum
	err      error
}

func (r *reference) write(files []*protogen.File) error {
	var services []*protogen.Service
	for _, file := range files {
		if file.Desc.Package() != apiPackage {
			continue
		}
		services = append(services, file.Services...)
		for _, message := range file.Messages {
			// It travels as an error's detail, so no method names it.
			if message.Desc.Name() == "ErrorInfo" {
				r.messageType(message)
			}
		}
	}
	slices.SortFunc(services, func(a, b *protogen.Service) int { return strings.Compare(a.GoName, b.GoName) })

	r.out.P(preface, "\n| Service | Methods |\n|---|---|")
	for _, service := range services {
		var methods []string
		for _, method := range service.Methods {
			methods = append(methods, link(method.Desc))
		}
		r.out.P("| ", link(service.Desc), " | ", strings.Join(methods, ", "), " |")
	}
	for _, service := range services {
		r.heading("##", service.Desc, service.Comments)
		for _, method := range service.Methods {
			r.heading("###", method.Desc, method.Comments)
			r.body("Request", method.Input, method.Desc.IsStreamingClient())
			r.body("Response", method.Output, method.Desc.IsStreamingServer())
		}
	}
	r.out.P("\n## Types")
	for len(r.messages) > 0 {
		message := r.messages[0]
		r.messages = r.messages[1:]
		r.heading("###", message.Desc, message.Comments)
		r.fields(message)
	}
	for _, enum := range r.enums {
		r.heading("###", enum.Desc, enum.Comments)
		r.out.P("\n| Value | Meaning |\n|---|---|")
		for _, value := range enum.Values {
			r.out.P("| `", value.Desc.Name(), "` | ", cell(prose(value.Comments)), " |")
		}
	}
	return r.err
}

func (r *reference) heading(level string, of protoreflect.Descriptor, comments protogen.CommentSet) {
	r.out.P("\n", level, " ", of.Name())
	if text := prose(comments); text != "" {
		r.out.P("\n", text)
	}
}

func (r *reference) body(title string, message *protogen.Message, stream bool) {
	if stream {
		title += ", a stream"
	}
	text := prose(message.Comments)
	if len(message.Fields) == 0 {
		text += "Empty."
	}
	r.out.P("\n", strings.TrimSpace("**"+title+".** "+text))
	r.fields(message)
}

func (r *reference) fields(message *protogen.Message) {
	var rows [][]string
	columns := 3
	for _, field := range message.Fields {
		meaning := prose(field.Comments)
		if field.Oneof != nil && !field.Oneof.Desc.IsSynthetic() {
			meaning = strings.TrimSpace(fmt.Sprintf("One of *%s*. %s", field.Oneof.Desc.Name(), meaning))
		}
		rules, err := describeRules(field.Desc)
		if err != nil {
			r.err = err
		}
		if rules != "" {
			columns = 4
		}
		rows = append(rows, []string{"`" + field.Desc.JSONName() + "`", r.fieldType(field), cell(meaning), cell(rules)})
	}
	if len(rows) == 0 {
		return
	}
	r.out.P("\n| ", strings.Join([]string{"Field", "Type", "Meaning", "Rules"}[:columns], " | "), " |\n|", strings.Repeat("---|", columns))
	for _, row := range rows {
		r.out.P("| ", strings.Join(row[:columns], " | "), " |")
	}
}

func (r *reference) fieldType(field *protogen.Field) string {
	name := field.Desc.Kind().String()
	switch {
	case field.Desc.IsMap():
		return "map of " + r.fieldType(field.Message.Fields[0]) + " to " + r.fieldType(field.Message.Fields[1])
	case field.Message != nil:
		name = r.messageType(field.Message)
	case field.Enum != nil:
		if name = link(field.Enum.Desc); r.first(field.Enum.Desc) {
			r.enums = append(r.enums, field.Enum)
		}
	}
	if field.Desc.IsList() {
		return "list of " + name
	}
	return name
}

func (r *reference) messageType(message *protogen.Message) string {
	if message.Desc.ParentFile().Package() != apiPackage {
		return strings.ToLower(string(message.Desc.Name()))
	}
	if r.first(message.Desc) {
		r.messages = append(r.messages, message)
	}
	return link(message.Desc)
}

func (r *reference) first(d protoreflect.Descriptor) bool {
	seen := r.seen[d.FullName()]
	r.seen[d.FullName()] = true
	return !seen
}

func link(d protoreflect.Descriptor) string {
	return fmt.Sprintf("[%s](#%s)", d.Name(), strings.ToLower(string(d.Name())))
}

func prose(comments protogen.CommentSet) string {
	return strings.Join(strings.Fields(string(comments.Leading+comments.Trailing)), " ")
}

func cell(text string) string { return strings.ReplaceAll(text, "|", `\|`) }
