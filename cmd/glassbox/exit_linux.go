package main

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	exitTimedOut   = 124
	exitOwnFailure = 125
)

// exitFor names each limit that a command hit, and passes its exit code on.
func exitFor(cmd *cobra.Command, result *glassboxv1.CommandEnd, limits *glassboxv1.Limits) error {
	for _, limit := range result.GetLimitsHit() {
		switch limit {
		case event.LimitMemory:
			warn(cmd, "out of memory: the memory limit is %s; raise it with --memory", units.BytesSize(float64(limits.GetMemoryBytes())))
		case event.LimitDisk:
			warn(cmd, "disk full: the disk limit is %s; raise it with --disk", units.BytesSize(float64(limits.GetDiskBytes())))
		case event.LimitProcesses:
			warn(cmd, "too many processes: the process limit is %d; raise it with --processes", limits.GetProcesses())
		}
	}
	switch reason := result.GetReason(); {
	case reason == hostagent.ReasonTimedOut:
		return exitError{exitTimedOut, errors.New("timed out: the command was killed; allow it longer with --timeout")}
	case result.GetOutputPartial():
		return exitError{exitOwnFailure, &hostagent.Ended{Reason: reason, Message: result.GetMessage()}}
	case result.GetMessage() != "":
		return exitError{int(result.GetExitCode()), errors.New(result.GetMessage())}
	case result.GetSignal() != 0:
		signal := syscall.Signal(result.GetSignal())
		exit := exitError{code: 128 + int(signal)}
		if reason == hostagent.ReasonSignalled && signal != syscall.SIGPIPE {
			exit.err = fmt.Errorf("the command ended on signal %d (%v)", signal, signal)
		}
		return exit
	case result.GetExitCode() != 0:
		return exitError{code: int(result.GetExitCode())}
	}
	return nil
}
