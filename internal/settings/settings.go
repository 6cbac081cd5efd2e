// Package settings reads the YAML files that people write into the protobuf
// messages that define them.
package settings

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"buf.build/go/protoyaml"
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
	if err := (protoyaml.UnmarshalOptions{Path: path}).Unmarshal(text, message); err != nil {
		// The lines after the first repeat the file.
		first, _, _ := strings.Cut(strings.TrimSpace(err.Error()), "\n")
		if !strings.HasPrefix(first, path) {
			first = path + ": " + first
		}
		return errors.New(first)
	}
	return nil
}
