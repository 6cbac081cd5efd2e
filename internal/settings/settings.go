// Package settings reads the YAML files that people write into the protobuf
// messages that define them.
package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"buf.build/go/protovalidate"
	"buf.build/go/protoyaml"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
)

const maxBytes = 1 << 20

// Read fills message from a YAML file. Its errors give the file and line.
func Read(path string, message proto.Message) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return err
	}
	if len(text) > maxBytes {
		return fmt.Errorf("%s is larger than 1 MiB", path)
	}
	if err := checkDocuments(path, text); err != nil {
		return err
	}
	if err := (protoyaml.UnmarshalOptions{Path: path, CustomUnmarshaler: asPeopleWrite{}, Validator: schemaRules{}}).Unmarshal(text, message); err != nil {
		// The lines after the first repeat the file.
		first, _, _ := strings.Cut(strings.TrimSpace(err.Error()), "\n")
		if !strings.HasPrefix(first, path) {
			first = path + ": " + first
		}
		return errors.New(first + shapeHint(first))
	}
	return nil
}

// shapeHint says what to write, where protoyaml names only the kinds of node.
func shapeHint(complaint string) string {
	switch {
	case strings.HasSuffix(complaint, "expected scalar, got mapping"):
		return `; put quotes around text that has ": " in it, or begins with {`
	case strings.Contains(complaint, " expected sequence, got "):
		return `; write a list, with "- " before each item`
	case strings.Contains(complaint, " expected mapping, got "), strings.Contains(complaint, " expected fields for "):
		return `; write "key: value" pairs here`
	}
	return ""
}

// schemaRules applies the rules that the .proto files state.
type schemaRules struct{}

func (schemaRules) Validate(message proto.Message) error { return protovalidate.Validate(message) }

// checkDocuments refuses what protoyaml would drop without a word: a setting
// that silently does not apply may be one that safety rests on.
func checkDocuments(path string, text []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for first := true; ; first = false {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %w; it must be plain YAML, indented with spaces, with quotes around a value that begins with * or @", path, err)
		}
		if !first && document.Content[0].Tag != "!!null" {
			return fmt.Errorf("%s:%d: a second document begins here; remove the --- line", path, document.Line)
		}
		if err := checkKeys(path, &document); err != nil {
			return err
		}
	}
}

func checkKeys(path string, node *yaml.Node) error {
	lines := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			if earlier, repeated := lines[child.Value]; repeated {
				return fmt.Errorf("%s:%d: %q is already set on line %d; keep one", path, child.Line, child.Value, earlier)
			}
			lines[child.Value] = child.Line
			if node.Content[i+1].Tag == "!!null" {
				return fmt.Errorf("%s:%d: %q has no value; give it one, or remove the line", path, child.Line, child.Value)
			}
		}
		if err := checkKeys(path, child); err != nil {
			return err
		}
	}
	return nil
}
