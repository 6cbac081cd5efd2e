package settings

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// FieldError is a fault in a setting that only its user could find.
type FieldError struct {
	// Path is the keys, and places in lists, that lead to it.
	Path []string
	Err  error
}

// At blames err on the setting at path.
func At(err error, path ...string) error {
	if inner, nested := err.(*FieldError); nested { //nolint:errorlint // a wrapped one has words of its own to keep
		return &FieldError{slices.Concat(path, inner.Path), inner.Err}
	}
	return &FieldError{path, err}
}

var listIndex = regexp.MustCompile(`\.(\d+)\b`)

func (e *FieldError) Error() string {
	return listIndex.ReplaceAllString(strings.Join(e.Path, "."), "[$1]") + ": " + e.Err.Error()
}

func (e *FieldError) Unwrap() error { return e.Err }

// Locate gives a FieldError the line in file of its setting, or of the nearest
// one above it that is written there.
func Locate(file string, err error) error {
	field := (*FieldError)(nil)
	var document yaml.Node
	text, _ := os.ReadFile(file) // without it there is no line to give
	if !errors.As(err, &field) || yaml.Unmarshal(text, &document) != nil || len(document.Content) == 0 {
		return err
	}
	line, node := 0, document.Content[0]
	for _, key := range field.Path {
		if at, err := strconv.Atoi(key); err == nil && node.Kind == yaml.SequenceNode && at < len(node.Content) {
			line, node = node.Content[at].Line, node.Content[at]
			continue
		}
		for i, entries := 0, node.Content; i+1 < len(entries); i += 2 {
			if entries[i].Value == key {
				line, node = entries[i].Line, entries[i+1]
			}
		}
	}
	if line == 0 {
		return err
	}
	return fmt.Errorf("%s:%d: %w", file, line, err)
}
