//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/test/bench/paired"
)

// workload is a shell script, and what each run of it must leave in the record.
type workload struct {
	what          string
	target        float64
	pairs         int
	setUp, script string
	events        map[string]int
}

const (
	execs = 50

	folders, filesPerFolder = 10, 25
	files                   = folders * filesPerFolder
)

// The cheapest dynamically linked program leaves the sensor the largest share.
var execHeavy = workload{
	what: "exec-heavy", target: 1.05, pairs: 80,
	script: fmt.Sprintf(`i=0; while [ $i -lt %d ]; do /usr/bin/true --number $i; i=$((i+1)); done`, execs),
	// The shell counts too, and so does the setarch that becomes it.
	events: map[string]int{event.ProcessFork: execs + 1, event.ProcessExec: execs + 2, event.ProcessExit: execs + 1},
}

// Like a package install: small files are unpacked, read and removed.
var fileHeavy = workload{
	what: "file-heavy", target: 1.15, pairs: 60,
	setUp: fmt.Sprintf(`for d in $(seq %d); do
		mkdir -p tree/package-$d; head -c %dK /dev/urandom | split -b 4K - tree/package-$d/module-
	done; tar cf tree.tar tree; rm -r tree`, folders, 4*filesPerFolder),
	script: `tar xf tree.tar; cat tree/*/* >/dev/null; rm -r tree`,
	events: map[string]int{
		event.FileCreate: files + folders + 1, event.FileWrite: files, event.FileDelete: files + folders + 1,
		event.FileChown: files + folders + 1, event.FileChmod: files + folders + 1,
	},
}

func init() {
	register("sensor-exec", execHeavy.bench)
	register("sensor-file", fileHeavy.bench)
}

// shell runs a script without address randomization. With it, an emulator
// translates each program anew at every exec, which would hide the sensor's cost.
func shell(script string) []string { return []string{"setarch", "-R", "sh", "-ec", script} }

// bench gives the baseline no ledger and no jail either, so that all the cost
// of recording counts against the sensor.
func (w workload) bench(ctx context.Context, b *bench) (err error) {
	guestInit, err := b.build(ctx, "./cmd/glassbox-init", "-tags", "nosensor")
	if err != nil {
		return err
	}
	bare, err := b.startBaseline(ctx, guestInit, true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, bare.close()) }()
	return b.inSession(ctx, nil, func(session *hostagent.Session, records *ledger.Ledger) error {
		off := func(script string) paired.Trial { return bare.trial(shell(script)...) }
		on := func(script string) paired.Trial { return sessionTrial(session, shell(script)...) }
		// An emulator translates code as it first meets it.
		const warmUps = 2
		prepare := w.setUp + strings.Repeat("\n"+w.script, warmUps)
		for _, trial := range []paired.Trial{off(prepare), on(prepare)} {
			if _, err := trial(ctx); err != nil {
				return err
			}
		}
		if err := b.compare(ctx, w.what+", sensor on / off", w.target, w.pairs, off(w.script), on(w.script)); err != nil {
			return err
		}
		summary, _, err := session.Close(hostagent.ReasonCompleted)
		if err != nil {
			return err
		}
		if coverage := summary.GetCoverage(); !coverage.GetDrained() || coverage.GetRecordsLost() != 0 {
			return fmt.Errorf("the record is incomplete: %v", summary)
		}
		return w.checkRecord(b, records, session.ID())
	})
}

// checkRecord counts each trial's events in the ledger, rather than take the
// sensor's word for it.
func (w workload) checkRecord(b *bench, records *ledger.Ledger, id record.StreamID) error {
	const preparation = 1 // the first command
	var seen map[string]int
	var expected, wrong int
	for stored, err := range records.Events(id, 0) {
		var detail glassboxv1.Detail
		if err := errors.Join(err, proto.Unmarshal(stored.Detail, &detail)); err != nil {
			return err
		}
		switch {
		case stored.Kind == event.CommandStart:
			seen = map[string]int{}
		case stored.Source == event.SourceGuestKernel && seen != nil:
			seen[stored.Kind]++
		case stored.Kind == event.CommandEnd && detail.GetCommandEnd().GetCommand() != preparation:
			for kind, count := range w.events {
				expected, wrong = expected+count, wrong+max(count-seen[kind], seen[kind]-count)
			}
		}
	}
	if expected == 0 {
		return errors.New("the record holds no trial")
	}
	b.bound(fmt.Sprintf("%s, lost or surplus among %d", w.what, expected), float64(wrong), 0, "events")
	return nil
}

// inSession calls use with a default session on the guest that glassbox ships.
func (b *bench) inSession(ctx context.Context, policy *glassboxv1.Policy, use func(*hostagent.Session, *ledger.Ledger) error) error {
	cache, err := templateCache()
	guestInit, unread := os.ReadFile(shippedGuest)
	if err := errors.Join(err, unread); err != nil {
		return err
	}
	data := filepath.Join(b.dir, "data")
	host, err := hostagent.NewHost(hostagent.Config{
		DataDir: data, CacheDir: cache, GuestInit: guestInit, Mirror: os.Getenv("GLASSBOX_DEBIAN_MIRROR"), Progress: os.Stderr,
	})
	if err != nil {
		return err
	}
	defer host.Close()
	return withLedgerGuardIn(b.dir, func() error {
		records, err := ledger.Open(ctx, data)
		if err != nil {
			return err
		}
		defer records.Close()
		session, err := host.Start(ctx, records, hostagent.Spec{Caller: &glassboxv1.Caller{Tenant: "bench"}, Policy: policy})
		if err != nil {
			return err
		}
		failure := use(session, records)
		_, _, err = session.Close(hostagent.ReasonCompleted)
		return errors.Join(failure, err)
	})
}

// sessionTrial lasts until the command's events and result are on disk.
func sessionTrial(session *hostagent.Session, argv ...string) paired.Trial {
	return paired.Timed(func(context.Context) error {
		execution, err := session.Execute(hostagent.Command{Argv: argv, Stdout: io.Discard, Stderr: os.Stderr})
		if err != nil {
			return err
		}
		if result := execution.Result(); result.GetReason() != hostagent.ReasonExited || result.GetExitCode() != 0 {
			return fmt.Errorf("%q: %v", argv, result)
		}
		return nil
	})
}
