//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/glassbox/glassbox/test/bench/paired"
)

func init() { register("template", benchTemplate) }

// benchTemplate uses a copy of the base, so that only being a tenant's template differs.
func benchTemplate(ctx context.Context, b *bench) error {
	glassbox := func(arguments ...string) func(context.Context) error {
		return func(ctx context.Context) error {
			cmd := exec.CommandContext(ctx, "bin/glassbox", arguments...)
			cmd.Env = append(os.Environ(), "GLASSBOX_URL=", "GLASSBOX_DATA="+filepath.Join(b.dir, "data"), "XDG_STATE_HOME="+b.dir)
			if output, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w\n%s", cmd, err, output)
			}
			return nil
		}
	}
	recipe := filepath.Join(b.dir, "recipe.yaml")
	if err := os.WriteFile(recipe, []byte("commands: [touch /built]\n"), 0o644); err != nil {
		return err
	}
	base, own := glassbox("run", "--", "true"), glassbox("run", "--template", "copy", "--", "true")
	if err := base(ctx); err != nil {
		return err
	}
	if err := glassbox("template", "build", "copy", recipe)(ctx); err != nil {
		return err
	}
	// The first run boots it.
	if err := own(ctx); err != nil {
		return err
	}
	if err := b.compare(ctx, "run --template / run", 1.1, 20, paired.Timed(base), paired.Timed(own)); err != nil {
		return err
	}
	return glassbox("template", "delete", "copy")(ctx)
}
