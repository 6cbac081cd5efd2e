//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const latencyRate, latencySeconds, latencySessions = 5000, 60, 8

func init() { register("pipeline-latency", withRig(benchLatency)) }

func benchLatency(ctx context.Context, b *bench, r *rig) error {
	return r.flowing(ctx, func(_, _ *daemon) error {
		jobs, err := r.startJobs(ctx, benchTenant, latencySessions)
		if err != nil {
			return err
		}
		load := pace{began: time.Now(), rate: latencyRate, burst: 10, events: latencyRate * latencySeconds}
		var waits []time.Duration
		both, during := errgroup.WithContext(ctx)
		both.Go(func() error { return load.run(during, jobs) })
		both.Go(func() (err error) {
			waits, err = r.watch(during, load, jobs)
			return err
		})
		if err := errors.Join(both.Wait(), closeJobs(ctx, jobs)); err != nil {
			return err
		}
		slices.Sort(waits)
		b.bound(fmt.Sprintf("append to searchable at %d events a second, p99 (median %.2f s, most %.2f s)",
			latencyRate, waits[len(waits)/2].Seconds(), waits[len(waits)-1].Seconds()), waits[len(waits)*99/100].Seconds(), 2, "s")
		return nil
	})
}

// watch returns each event's time from when its append was due until a query had shown it.
func (r *rig) watch(ctx context.Context, load pace, jobs []*job) (waits []time.Duration, _ error) {
	seen := make([]int, len(jobs))
	err := await(ctx, "every event", 100*time.Millisecond, func() (bool, error) {
		answer, err := r.engine.Query(fmt.Sprintf("SELECT session, seq FROM %s.events WHERE tenant = '%s' AND role = 'session' AND seq >= %d ORDER BY seq",
			pipelineName, benchTenant, slices.Min(seen)))
		now := time.Now()
		next := func(i int) string { return fmt.Sprint(jobs[i].ID(), "\t", seen[i]) }
		wanted := map[string]int{}
		for i := range jobs {
			wanted[next(i)] = i
		}
		for line := range strings.SplitSeq(answer, "\n") {
			if i, found := wanted[line]; found {
				waits = append(waits, now.Sub(load.due(seen[i]/load.burst*len(jobs)+i)))
				seen[i]++
				wanted[next(i)] = i
				delete(wanted, line)
			}
		}
		return len(waits) == load.events, err
	})
	return waits, err
}
