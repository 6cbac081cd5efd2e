package decode

import (
	"bytes"
	"fmt"

	"github.com/glassbox/glassbox/collectors/guestkernel/internal/bpf"
	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

var guardedActions = map[uint16]string{
	bpf.GuardBPF: "bpf", bpf.GuardVsock: "vsock", bpf.GuardPtrace: "ptrace", bpf.GuardSignal: "signal",
	bpf.GuardPrlimit: "prlimit", bpf.GuardUserns: "userns", bpf.GuardMount: "mount", bpf.GuardUmount: "umount",
	bpf.GuardPivotRoot: "pivot_root", bpf.GuardChroot: "chroot", bpf.GuardModule: "module",
}

func guard(in *input, o *event.Observation) {
	r := take[bpf.SensorGuardRecord](in)
	target, _, _ := bytes.Cut(r.Target[:], []byte{0})
	switch {
	case r.Action == bpf.GuardBPF:
		target = fmt.Appendf(nil, "command %d", r.Number)
	case r.Action == bpf.GuardSignal:
		target = fmt.Appendf(nil, "signal %d to the agent", r.Number)
	case r.Victim == event.AgentProcess:
		target = []byte("the agent")
	case r.Victim != 0:
		target = fmt.Appendf(nil, "process %d", r.Victim)
	}
	o.Kind = event.Guard
	if r.Denied != 0 {
		o.Outcome = event.Denied
	}
	o.Detail.Body = &glassboxv1.Detail_Guarded{Guarded: &glassboxv1.GuardedAction{
		Action: lookup(in, guardedActions, r.Action, "action"), Target: target,
	}}
}

var limits = map[uint32]string{
	bpf.LimitMemory: event.LimitMemory, bpf.LimitProcesses: event.LimitProcesses, bpf.LimitDisk: event.LimitDisk,
}

func limit(in *input, o *event.Observation) {
	r := take[bpf.SensorLimitRecord](in)
	o.Kind, o.Outcome = event.Limit, event.Denied
	o.Detail.Body = &glassboxv1.Detail_Limit{Limit: &glassboxv1.LimitHit{
		Limit: lookup(in, limits, r.Limit, "limit"), Count: uint64(r.Count),
	}}
}
