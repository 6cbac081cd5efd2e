//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/glassbox/glassbox/test/bench/paired"
)

func init() { registerForEachRuntime("start", benchStart) }

func benchStart(ctx context.Context, b *bench) (err error) {
	bare, err := b.startBaseline(ctx, shippedGuest, false)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, bare.close()) }()
	// It exits only once the final seal is under a signed checkpoint.
	run := paired.Timed(func(ctx context.Context) error {
		cmd := exec.CommandContext(ctx, "bin/glassbox", "run", "--runtime", b.runtime, "--", "true")
		cmd.Env = append(os.Environ(), "GLASSBOX_DATA="+filepath.Join(b.dir, "data"), "XDG_STATE_HOME="+b.dir)
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", cmd, err, output)
		}
		return nil
	})
	return b.compare(ctx, "run -- true / bare restore and true", 2.5, 30, bare.trial("true"), run)
}
