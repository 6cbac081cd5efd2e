//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/glassbox/glassbox/test/bench/paired"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func init() { register("fork", withServer(benchFork)) }

// snapshotOf returns one of a session that may use limit MiB, and has filled some.
func snapshotOf(ctx context.Context, s *server, limit, filled uint64) (string, error) {
	created, err := s.CreateSession(ctx, &glassboxv1.CreateSessionRequest{Limits: &glassboxv1.Limits{MemoryBytes: limit << 20}})
	if err != nil {
		return "", err
	}
	id := created.GetSession().GetId()
	if _, err := s.run(ctx, id, "sh", "-c", fmt.Sprintf("yes | head -c %dM >/dev/shm/filled", filled)); err != nil {
		return "", err
	}
	taken, err := s.CreateSnapshot(ctx, id, 0)
	return taken.GetSnapshot().GetId(), errors.Join(err, s.destroy(ctx, id))
}

func benchFork(ctx context.Context, b *bench, s *server) error {
	const filled, forks = 256, 10
	small, errSmall := snapshotOf(ctx, s, 512, filled)
	large, errLarge := snapshotOf(ctx, s, 4096, filled)
	empty, errEmpty := snapshotOf(ctx, s, 512, 0)
	if err := errors.Join(errSmall, errLarge, errEmpty); err != nil {
		return err
	}
	// With no other fork running, each loads the snapshot.
	alone := func(snapshot string) paired.Trial {
		return func(ctx context.Context) (time.Duration, error) {
			began := time.Now()
			created, err := s.Fork(ctx, snapshot, nil)
			if err != nil {
				return 0, err
			}
			return time.Since(began), s.destroy(ctx, created.GetSession().GetId())
		}
	}
	if err := b.compare(ctx, "fork with 256 MiB filled, of a limit of 4 GiB against 512 MiB", 1.5, 10, alone(small), alone(large)); err != nil {
		return err
	}
	took, err := alone(empty)(ctx)
	if err != nil {
		return err
	}
	b.rows = append(b.rows, []string{"fork with nothing filled", took.Round(time.Millisecond).String(), "", "", "once"})

	var times []time.Duration
	for range forks {
		began := time.Now()
		created, err := s.Fork(ctx, small, nil)
		if times = append(times, time.Since(began)); err == nil {
			_, err = s.run(ctx, created.GetSession().GetId(), "cksum", "/dev/shm/filled")
		}
		if err != nil {
			return err
		}
	}
	slices.Sort(times[1:])
	b.rows = append(b.rows, []string{"fork beside another of its snapshot", times[forks/2].Round(time.Millisecond).String(), "", "", "median of 9"})
	// A page that n processes map counts for each as 1/n.
	var shared float64
	for _, pid := range s.vmms() {
		text, err := os.ReadFile("/proc/" + pid + "/smaps_rollup")
		if err != nil {
			return err
		}
		var kibibytes float64
		_, rest, _ := strings.Cut(string(text), "\nPss:")
		if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
			return err
		}
		shared += kibibytes / 1024
	}
	b.bound("memory of ten forks that each read the 256 MiB", shared, forks*filled/2, "MiB")
	return nil
}
