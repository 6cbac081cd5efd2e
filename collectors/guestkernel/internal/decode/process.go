package decode

import (
	"bytes"
	"errors"

	"github.com/glassbox/glassbox/collectors/guestkernel/internal/bpf"
	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// maxArguments is more than Linux allows: each costs 9 of its 6 MiB at least.
const maxArguments = 6 << 20 / 8

func fork(in *input, o *event.Observation) {
	o.Kind, o.Outcome = event.ProcessFork, event.Success
	o.Detail.Body = &glassboxv1.Detail_Fork{Fork: &glassboxv1.Fork{Parent: take[bpf.SensorValueRecord](in).Value}}
}

func exit(in *input, o *event.Observation) {
	status := take[bpf.SensorValueRecord](in).Value
	o.Kind, o.Outcome = event.ProcessExit, event.Success
	o.Detail.Body = &glassboxv1.Detail_Exit{Exit: &glassboxv1.Exit{Code: int32(status >> 8 & 0xff), Signal: int32(status & 0x7f)}}
}

func exec(in *input, o *event.Observation) {
	r := take[bpf.SensorExecRecord](in)
	e := &glassboxv1.Exec{
		Parent: r.Parent, Sha256: bytes.Clone(r.Digest.Sha256[:]), Gid: r.Gid, RealUid: r.RealUid,
		ArgvBytes: uint64(r.ArgvBytes), ArgvCut: r.ArgvCopied < r.ArgvBytes,
	}
	e.Executable = in.file(r.Executable)
	e.Directory = in.file(r.Directory)
	if r.Script != (bpf.SensorName{}) {
		e.Script, e.ScriptSha256 = in.file(r.Script), bytes.Clone(r.ScriptDigest.Sha256[:])
	}
	argv := in.bytes(uint64(r.ArgvCopied))
	if e.ArgvCut {
		// Room that was reserved but never filled.
		in.rest = nil
	}
	if r.ArgvCopied > r.ArgvBytes || bytes.Count(argv, []byte{0}) > maxArguments {
		in.fail(errors.New("of impossible arguments"))
		return
	}
	if len(argv) > 0 {
		e.Argv = bytes.Split(bytes.TrimSuffix(argv, []byte{0}), []byte{0})
	}
	o.Kind, o.Outcome = event.ProcessExec, event.Success
	o.Detail.Body = &glassboxv1.Detail_Exec{Exec: e}
}
