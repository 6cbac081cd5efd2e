//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/glassbox/glassbox/internal/testwitness"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/parcel"
	"github.com/glassbox/glassbox/ledger/record"
)

const witnessRate, witnessSeconds, witnessSessions = 5000, 30, 8

func init() { register("witness", benchWitness) }

// benchWitness needs two of three stock witnesses, of which one never answers.
func benchWitness(ctx context.Context, b *bench) error {
	return withLedgerGuardIn(b.dir, func() (err error) {
		r := &rig{dir: b.dir}
		if r.records, err = ledger.Open(ctx, r.path("data")); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, r.records.Close()) }()
		var policy string
		for _, name := range []string{"a", "b", "stalled"} {
			w, err := testwitness.Start(b.dir, name)
			if err != nil {
				return err
			}
			defer w.Close()
			if err := w.Enrol(r.records.PublicKeys()[0]); err != nil {
				return err
			}
			if policy += w.Line(); name == "stalled" {
				w.Replace(testwitness.Stalled)
			}
		}
		if err := ledger.SetWitnesses(ctx, r.path("data"), policy+"group two 2 a b stalled\nquorum two\n", ""); err != nil {
			return err
		}
		jobs, err := r.startJobs(ctx, benchTenant, witnessSessions)
		if err != nil {
			return err
		}
		load := pace{began: time.Now(), rate: witnessRate, burst: 10, events: witnessRate * witnessSeconds}
		var waits []time.Duration
		both, during := errgroup.WithContext(ctx)
		both.Go(func() error { return load.run(during, jobs) })
		both.Go(func() (err error) {
			waits, err = watchWitnessed(during, r.records, load, jobs)
			return err
		})
		if err := errors.Join(both.Wait(), closeJobs(ctx, jobs)); err != nil {
			return err
		}
		slices.Sort(waits)
		b.bound(fmt.Sprintf("append to witnessed at %d events a second, p99 (median %.2f s, most %.2f s)",
			witnessRate, waits[len(waits)/2].Seconds(), waits[len(waits)-1].Seconds()), waits[len(waits)*99/100].Seconds(), 3, "s")
		return nil
	})
}

// watchWitnessed returns each event's time from when its append was due until its seal was seen under a quorum.
func watchWitnessed(ctx context.Context, records *ledger.Ledger, load pace, jobs []*job) (waits []time.Duration, _ error) {
	places := map[record.StreamID]int{}
	for i, j := range jobs {
		places[j.ID()] = i
	}
	var next uint64
	err := await(ctx, "every event", 20*time.Millisecond, func() (bool, error) {
		status, err := records.WitnessStatus()
		now := time.Now()
		g, unread := records.ReadLog()
		for err = errors.Join(err, unread); err == nil && next < status.Witnessed; next++ {
			_, err = g.Parcel(next, func(p *parcel.Parcel) bool {
				i, ours := places[p.Seal.Stream]
				for seq := p.Previous.Count; ours && seq < p.Seal.Count; seq++ {
					waits = append(waits, now.Sub(load.due(int(seq)/load.burst*len(jobs)+i)))
				}
				return false
			})
		}
		return len(waits) == load.events, err
	})
	return waits, err
}
