//go:build !linux

package main

import glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"

// checkHostPolicy leaves the rest to the server, since this system is no host.
func checkHostPolicy(*glassboxv1.Policy) error { return nil }
