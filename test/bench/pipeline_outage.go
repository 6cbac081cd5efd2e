//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	outageSeconds = 600
	outageRate    = 1000
)

func init() { register("pipeline-outage", benchOutage) }

// outage is what a process went through while its server was down.
type outage struct {
	// memory is in MiB, each second.
	memory     []float64
	catchingUp float64
	cpuSeconds float64
	recovery   time.Duration
	lost       int
}

// benchOutage has two pipelines, so that both outages take the same ten minutes.
func benchOutage(ctx context.Context, b *bench) error {
	var ofKafka, ofClickHouse outage
	err := b.inRig(ctx, "first", func(first *rig) error {
		return b.inRig(ctx, "second", func(second *rig) error {
			both, ctx := errgroup.WithContext(ctx)
			both.Go(func() error {
				return first.flowing(ctx, func(shipper, _ *daemon) error {
					return ofKafka.endure(ctx, first, shipper, first.broker.Kill, first.broker.Restart)
				})
			})
			both.Go(func() error {
				return second.flowing(ctx, func(_, ingest *daemon) error {
					return ofClickHouse.endure(ctx, second, ingest, second.engine.Kill, second.engine.Restart)
				})
			})
			return both.Wait()
		})
	})
	if err == nil {
		ofKafka.report(b, "shipper without Kafka")
		ofClickHouse.report(b, "ingest without ClickHouse")
	}
	return err
}

func (o *outage) report(b *bench, who string) {
	early, late := slices.Max(o.memory[:len(o.memory)/2]), slices.Max(o.memory[len(o.memory)/2:])
	b.bound(fmt.Sprintf("%s: peak memory, second half / first (%.0f / %.0f MiB)", who, late, early), late/early, 1.1, "×")
	b.note(who+": CPU", 100*o.cpuSeconds/outageSeconds, "% of a core")
	b.note(fmt.Sprintf("%s: peak memory in the %v of catching up", who, o.recovery.Round(time.Second)), o.catchingUp, "MiB")
	b.bound(fmt.Sprintf("%s: of %d events, lost or surplus", who, outageSeconds*outageRate), float64(o.lost), 0, "")
}

func (o *outage) endure(ctx context.Context, r *rig, watched *daemon, kill func(), restart func() error) error {
	jobs, err := r.startJobs(ctx, benchTenant, 4)
	if err != nil {
		return err
	}
	kill()
	_, cpuBefore, err := watched.usage()
	if err != nil {
		return err
	}
	load := pace{began: time.Now(), rate: outageRate, burst: 50, events: outageSeconds * outageRate}
	down, during := errgroup.WithContext(ctx)
	down.Go(func() error { return load.run(during, jobs) })
	down.Go(func() error {
		for ticks := time.Tick(time.Second); time.Since(load.began) < outageSeconds*time.Second; <-ticks {
			memory, cpu, err := watched.usage()
			if err := errors.Join(err, during.Err()); err != nil {
				return err
			}
			o.memory, o.cpuSeconds = append(o.memory, memory), cpu-cpuBefore
		}
		return nil
	})
	if err := errors.Join(down.Wait(), closeJobs(ctx, jobs)); err != nil {
		return err
	}
	if err := restart(); err != nil {
		return err
	}
	back := time.Now()
	err = await(ctx, "the backlog", 250*time.Millisecond, func() (bool, error) {
		memory, _, err := watched.usage()
		stored, failure := r.number("SELECT uniqExact(session, number) FROM %s.seals", pipelineName)
		log, unread := r.records.ReadLog()
		o.catchingUp = max(o.catchingUp, memory)
		return unread == nil && uint64(stored) >= log.Size(), errors.Join(err, failure, unread)
	})
	if err != nil {
		return err
	}
	o.recovery = time.Since(back)
	stored, err := r.stored(pipelineName, benchTenant)
	if o.lost = max(stored-load.events, load.events-stored); err != nil || o.lost > 0 {
		return err
	}
	return r.finish(ctx, pipelineName, "pipeline", "reconcile")
}

// usage returns the process's own resident memory, and its CPU time so far.
func (d *daemon) usage() (mebibytes, cpuSeconds float64, _ error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.cmd.Process.Pid))
	stat, failure := os.ReadFile(fmt.Sprintf("/proc/%d/stat", d.cmd.Process.Pid))
	if mebibytes = figures(status)["RssAnon:"] / 1024; mebibytes == 0 || failure != nil {
		return 0, 0, errors.Join(fmt.Errorf("%s has ended", d.cmd), err, failure)
	}
	const userTime, ticksPerSecond = 13, 100
	for _, field := range strings.Fields(string(stat))[userTime : userTime+2] {
		ticks, _ := strconv.ParseFloat(field, 64)
		cpuSeconds += ticks / ticksPerSecond
	}
	return mebibytes, cpuSeconds, nil
}
