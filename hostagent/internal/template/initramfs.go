//go:build linux

package template

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/cavaliergopher/cpio"

	"github.com/glassbox/glassbox/internal/guestwire"
)

// packInitramfs gives the same bytes for the same image and PID 1.
func packInitramfs(imageDir string, guestInit []byte, executables map[string]string) ([]byte, error) {
	var packed bytes.Buffer
	archive := cpio.NewWriter(&packed)
	add := func(name string, mode cpio.FileMode, content []byte) error {
		if err := archive.WriteHeader(&cpio.Header{Name: name, Mode: mode, Size: int64(len(content))}); err != nil {
			return err
		}
		_, err := archive.Write(content)
		return err
	}
	var digests []byte
	for _, path := range slices.Sorted(maps.Keys(executables)) {
		digests = fmt.Appendf(digests, "%s  %s\n", executables[path], path)
	}
	err := errors.Join(
		// Unreadable, which is what keeps the workload from tracing the agent.
		add("init", cpio.TypeReg|0o111, guestInit),
		add(guestwire.DigestsFile, cpio.TypeReg|0o400, digests),
		add(guestwire.ModulesDir, cpio.TypeDir|0o700, nil),
	)
	if err != nil {
		return nil, err
	}
	files, err := os.ReadDir(imageDir)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".xz" {
			continue
		}
		module, err := os.ReadFile(filepath.Join(imageDir, file.Name()))
		if err != nil {
			return nil, err
		}
		if err := add(guestwire.ModulesDir+"/"+file.Name(), cpio.TypeReg|0o400, module); err != nil {
			return nil, err
		}
	}
	err = archive.Close()
	return packed.Bytes(), err
}
