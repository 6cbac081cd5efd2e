//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

var worksOnFirecracker = regexp.MustCompile(`(?m)^ *ok +Firecracker `)

// registerForEachRuntime also runs a benchmark on Firecracker, where `glassbox doctor` finds that it works.
func registerForEachRuntime(name string, run func(context.Context, *bench) error) {
	register(name, run)
	benchmarks = append(benchmarks, benchmark{name + "-firecracker", "firecracker", func(ctx context.Context, b *bench) error {
		doctor := exec.CommandContext(ctx, "bin/glassbox", "doctor")
		doctor.Env = append(os.Environ(), "GLASSBOX_DATA="+filepath.Join(b.dir, "data"))
		if said, err := doctor.Output(); !worksOnFirecracker.Match(said) {
			fmt.Fprintln(os.Stderr, "not run: Firecracker does not work here; `glassbox doctor` says why")
			return err
		}
		first := len(b.rows)
		err := run(ctx, b)
		for _, row := range b.rows[first:] {
			row[0] = "Firecracker: " + row[0]
		}
		return err
	}})
}
