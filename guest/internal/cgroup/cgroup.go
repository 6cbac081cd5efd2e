//go:build linux

// Package cgroup ends whole process trees.
package cgroup

import (
	"bytes"
	"os"
	"time"
)

// Kill kills every process in and below the cgroup, and waits until none is left.
func Kill(cgroup *os.Root) error {
	for killed := false; ; killed = true {
		events, err := cgroup.ReadFile("cgroup.events")
		if err != nil || bytes.Contains(events, []byte("populated 0")) {
			return err
		}
		if killed {
			time.Sleep(2 * time.Millisecond)
		}
		if err := cgroup.WriteFile("cgroup.kill", []byte("1"), 0); err != nil {
			return err
		}
	}
}
