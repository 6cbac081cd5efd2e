//go:build linux && mutedsensor

package sensor

import (
	"errors"
	"strings"
)

// Mute does what a guest that had taken over its kernel might: it silences the
// hooks for files and connections, and keeps up its heartbeat. Only tests build it.
func (s *Sensor) Mute() (err error) {
	for name, attached := range s.links {
		if family, _, _ := strings.Cut(name, "_"); family == "path" || family == "file" || family == "socket" || family == "tcp" {
			err = errors.Join(err, attached.Close())
		}
	}
	return err
}
