//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	glassbox "github.com/glassbox/glassbox/sdk/go"
	"github.com/glassbox/glassbox/test/bench/paired"
)

func init() {
	register("api-exec", withServer(benchExec))
	register("api-crowd", withServer(benchCrowd))
	register("api-capacity", withServer(benchCapacity))
	register("api-churn", withServer(benchChurn))
}

// each runs do for 0 to count-1, with at most width under way.
func each(count, width int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(width)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func benchExec(ctx context.Context, b *bench, s *server) (err error) {
	bare, err := b.startBaseline(ctx, shippedGuest, true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, bare.close()) }()
	id, err := s.create(ctx)
	if err != nil {
		return err
	}
	return b.compare(ctx, "true through the API / on the bare channel", 1.25, 300, bare.trial("true"), paired.Timed(func(ctx context.Context) error {
		_, err := s.run(ctx, id, "true")
		return err
	}))
}

func benchCrowd(ctx context.Context, b *bench, s *server) error {
	const count = 50
	before, err := s.cost(ctx, nil)
	if err != nil {
		return err
	}
	ids := make([]string, count)
	if err := each(count, count, func(i int) (err error) { ids[i], err = s.create(ctx); return err }); err != nil {
		return err
	}
	if found := len(s.vmms()); found != count {
		return fmt.Errorf("%d sessions have %d VMMs", count, found)
	}
	const settle, idle = 5 * time.Second, 20 * time.Second
	time.Sleep(settle)
	first, err := s.cost(ctx, ids)
	if err != nil {
		return err
	}
	time.Sleep(idle)
	last, err := s.cost(ctx, ids)
	if err != nil {
		return err
	}
	b.bound("memory of a fresh idle session (PSS)", (last.pssKiB-before.pssKiB)/1024/count, 45, "MiB")
	b.bound("CPU of a fresh idle session", 100*(last.cpuSeconds-first.cpuSeconds)/last.at.Sub(first.at).Seconds()/count, 1, "% of a core")

	// Each leaves a file and a process with its own name; only then does each look.
	err = each(count, count, func(i int) error {
		_, err := s.run(ctx, ids[i], "bash", "-c", `: >/tmp/mark-$0; (exec -a mark-$0 sleep 3600) &`, ids[i])
		return err
	})
	if err != nil {
		return err
	}
	var strays atomic.Int64
	err = each(count, count, func(i int) error {
		seen, err := s.run(ctx, ids[i], "sh", "-c", `ls /tmp; grep -aho '^mark-[0-9a-f]*' /proc/[0-9]*/cmdline`)
		if own := "mark-" + ids[i]; !slices.Equal(strings.Fields(seen), []string{own, own}) {
			strays.Add(1)
		}
		return err
	})
	b.bound("of 50 sessions at once, those that see more or less than their own", float64(strays.Load()), 0, "sessions")
	return errors.Join(err, each(count, count, func(i int) error { return s.destroy(ctx, ids[i]) }))
}

// cost is that of the server and its VMMs together.
type cost struct {
	pssKiB, cpuSeconds float64
	at                 time.Time
}

func (s *server) cost(ctx context.Context, ids []string) (cost, error) {
	metrics, err := s.metrics(ctx)
	if err != nil {
		return cost{}, err
	}
	total := cost{cpuSeconds: metrics["process_cpu_seconds_total"], at: time.Now()}
	for _, id := range ids {
		got, err := s.Sessions.GetSession(ctx, &glassboxv1.GetSessionRequest{SessionId: id})
		if err != nil {
			return total, err
		}
		total.cpuSeconds += got.GetSession().GetUsage().GetCpuTime().AsDuration().Seconds()
	}
	for _, pid := range append(s.vmms(), fmt.Sprint(s.cmd.Process.Pid)) {
		rollup, err := os.ReadFile("/proc/" + pid + "/smaps_rollup")
		if err != nil {
			return total, err
		}
		total.pssKiB += figures(rollup)["Pss:"]
	}
	return total, nil
}

func benchCapacity(ctx context.Context, b *bench, s *server) error {
	const creates, capacity = 500, 100
	var succeeded, refused, other, most atomic.Int64
	err := each(creates, creates, func(int) error {
		id, err := s.create(ctx)
		if glassbox.Reason(err) == "host_at_capacity" {
			refused.Add(1)
			return nil
		} else if err != nil {
			fmt.Fprintln(os.Stderr, "create:", err)
			other.Add(1)
			return nil
		}
		for running := int64(len(s.vmms())); most.Load() < running; {
			most.CompareAndSwap(most.Load(), running)
		}
		// The first to come are held until the host is full; they then make room for the queue.
		if turn := succeeded.Add(1); turn <= capacity {
			for succeeded.Load()+other.Load() < capacity && ctx.Err() == nil {
				time.Sleep(100 * time.Millisecond)
			}
			return s.destroy(ctx, id)
		}
		return nil
	})
	b.bound(fmt.Sprintf("of 500 creates (%d succeeded, %d at capacity), other answers", succeeded.Load(), refused.Load()), float64(other.Load()), 0, "creates")
	b.bound("most VMs at once under a cap of 100", float64(most.Load()), capacity, "VMs")
	return err
}

func benchChurn(ctx context.Context, b *bench, s *server) error {
	// At rest, after a warm-up that fills the server's pools and caches.
	after := func(rounds int) (map[string]float64, error) {
		err := each(rounds, runtime.NumCPU()+1, func(int) error {
			id, err := s.create(ctx)
			if err != nil {
				return err
			}
			return s.destroy(ctx, id)
		})
		if err != nil {
			return nil, err
		}
		time.Sleep(2 * time.Second)
		return s.metrics(ctx)
	}
	first, err := after(50)
	if err != nil {
		return err
	}
	last, err := after(1000)
	if err != nil {
		return err
	}
	// A leak of one a round would show as a thousand; pools move by a few.
	growth := func(metric string) float64 { return last[metric] - first[metric] }
	b.bound("over 1,000 rounds, growth in goroutines", growth("go_goroutines"), 5, "goroutines")
	b.bound("over 1,000 rounds, growth in descriptors", growth("process_open_fds"), 5, "descriptors")
	b.bound("over 1,000 rounds, growth in the heap's goal", growth("go_memstats_next_gc_bytes")/(1<<20), 2, "MiB")
	scratch, err := os.ReadDir(s.data + "/scratch")
	b.bound("after 1,000 rounds, VMs and disks left", float64(len(s.vmms())+len(scratch)), 0, "left")
	return err
}
