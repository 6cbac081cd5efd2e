//go:build linux

package template

import (
	"errors"

	"github.com/glassbox/glassbox/hostagent/internal/machine"
)

// MaxVolumes is how many volumes a machine can have. No VMM adds a drive to a
// running guest, so one with volumes boots with this many placeholders that are
// writable, and as many that are not. A clone has its volumes in their places.
const MaxVolumes = 4

// The guest keeps the size that it saw at boot, which must cover any volume.
const bootPlaceholderBytes, idlePlaceholderBytes = 1 << 40, 4096

// ErrHasVolumes means that a clone cannot be saved, for its volumes would go on without it.
var ErrHasVolumes = errors.New("it has a volume; destroy it, and mount the volume in a new session")

// DriveOf returns the number by which the guest knows a clone's nth volume.
func DriveOf(n int, readOnly bool) int {
	if readOnly {
		return MaxVolumes + n
	}
	return n
}

// drives returns all that a machine of this size has besides its root and disk.
func (s *fileSet) drives(size Size, placeholderBytes uint64, volumes []machine.Drive) []machine.Drive {
	if !size.Volumes {
		return nil
	}
	all := make([]machine.Drive, 2*MaxVolumes)
	for n, volume := range volumes {
		all[DriveOf(n, volume.ReadOnly)] = volume
	}
	for i := range all {
		if all[i].File == nil {
			all[i] = machine.Drive{File: s.memory(placeholderBytes), ReadOnly: i >= MaxVolumes}
		}
	}
	return all
}
