//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

func init() { register("pause", withServer(benchPause)) }

// benchPause has no targets: it shows how the cost grows with the memory in use.
func benchPause(ctx context.Context, b *bench, s *server) error {
	const rounds = 5
	for _, mebibytes := range []int{0, 256} {
		id, err := s.create(ctx)
		if err == nil {
			_, err = s.run(ctx, id, "sh", "-c", fmt.Sprintf("yes | head -c %dM >/dev/shm/filled", mebibytes))
		}
		if err != nil {
			return err
		}
		var pauses, resumes []time.Duration
		var bytes uint64
		for range rounds {
			began := time.Now()
			paused, err := s.PauseSession(ctx, id)
			if err != nil {
				return err
			}
			pauses, bytes, began = append(pauses, time.Since(began)), paused.GetSession().GetSaved().GetBytes(), time.Now()
			if _, err := s.run(ctx, id, "true"); err != nil {
				return err
			}
			resumes = append(resumes, time.Since(began))
		}
		row := func(what string, times []time.Duration) {
			slices.Sort(times)
			b.rows = append(b.rows, []string{
				fmt.Sprintf("%s, with %d MiB filled", what, mebibytes), times[rounds/2].Round(time.Millisecond).String(), "", "",
				fmt.Sprintf("median of %d; %d MiB saved", rounds, bytes>>20),
			})
		}
		row("pause", pauses)
		row("resume through to a command's result", resumes)
		if err := s.destroy(ctx, id); err != nil {
			return err
		}
	}
	return nil
}
