// Command ocsf passes each line of its input through OCSF's own validator, and
// fails on any error or warning. Run it as `go run -C tools/ocsf .`.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ocsf/ocsf-toolkit/eventschema"
	"github.com/ocsf/ocsf-toolkit/jsonio"
)

func main() {
	if err := validate(os.Stdin); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func validate(in io.Reader) error {
	// The toolkit's module holds the compiled schema.
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/ocsf/ocsf-toolkit").Output()
	if err != nil {
		return fmt.Errorf("finding the schema: %w", err)
	}
	schema, err := eventschema.New(filepath.Join(strings.TrimSpace(string(module)), "test", "schema_v1.8.0.json"))
	if err != nil {
		return err
	}
	validator, err := schema.NewEventProcessorPipeline(eventschema.NewValidation())
	if err != nil {
		return err
	}
	var problems []error
	line := 0
	for decoder := jsonio.NewDecoder(in); decoder.More(); {
		line++
		var event map[string]any
		if err := decoder.Decode(&event); err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		result, err := validator.ProcessEvent(event)
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		metadata, _ := event["metadata"].(map[string]any)
		for _, issue := range slices.Concat(result.Validation.Errors, result.Validation.Warnings) {
			problems = append(problems, fmt.Errorf("line %d, %v: %s", line, metadata["event_code"], issue.Message))
		}
	}
	fmt.Println(line, "checked")
	return errors.Join(problems...)
}
