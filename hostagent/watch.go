//go:build linux

package hostagent

import glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"

// vmmWatch is the host kernel's watch over one session's VMM.
type vmmWatch struct{}

// endWatch takes the last of what the host's kernel saw, once the VMM is gone. It returns an escape, if there was one.
func (s *Session) endWatch() *Ended { return nil }

func (w *vmmWatch) cover(*glassboxv1.Coverage) {}
