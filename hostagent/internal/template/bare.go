//go:build linux

package template

import (
	"errors"
	"os"

	"github.com/glassbox/glassbox/hostagent/internal/machine"
	"github.com/glassbox/glassbox/hostagent/internal/sparse"
)

// WithParts calls use with all that a clone is restored from, already copied,
// so that a benchmark can time the restore alone.
func WithParts(s *Snapshot, scratch string, use func(spec machine.Spec, state *os.File) error) error {
	var files fileSet
	defer files.close()
	disk, state := files.unnamed(scratch, s.size.DiskBytes), files.reopen(s.state)
	if files.err != nil {
		return files.err
	}
	if err := errors.Join(s.loaded(), sparse.Copy(disk, s.disk)); err != nil {
		return err
	}
	return use(machine.Spec{RAMBytes: s.size.RAMBytes, CPUs: s.size.CPUs, RAM: s.ram, Root: s.root, Disk: disk}, state)
}
