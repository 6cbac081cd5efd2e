//go:build linux

package template

import "time"

// BootedSince reports whether the boot that made the snapshot ended after a moment, in any process.
func (s *Snapshot) BootedSince(moment time.Time) bool {
	saved, err := s.state.Stat()
	return err == nil && saved.ModTime().After(moment)
}
