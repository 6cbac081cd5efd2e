//go:build linux

package test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/glassbox/glassbox/ledger"
)

const (
	loadPerHost  = 50_000
	loadPerBurst = 40
	loadEvery    = 50 * time.Millisecond
)

var loadTenants = []string{"acme", "globex", "initech"}

// load keeps a session open for each tenant, and often replaces one. Until finish is closed it
// appends steadily, and past loadPerHost slowly; then it hurries to that number.
func (s scribe) load(ctx context.Context, finish <-chan struct{}) (err error) {
	open := make([]*ledger.Stream, len(loadTenants))
	var closing errgroup.Group
	retire := func(stream *ledger.Stream) {
		if stream != nil {
			closing.Go(func() error { return closeStream(ctx, stream) })
		}
	}
	defer func() {
		for _, stream := range open {
			retire(stream)
		}
		err = errors.Join(err, closing.Wait())
	}()
	for burst := 0; ; burst++ {
		slot, enough, pause := burst%len(open), burst*loadPerBurst >= loadPerHost, loadEvery
		if enough {
			pause *= 10
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		case <-finish:
			if enough {
				return nil
			}
		}
		if open[slot] == nil || burst%20 == 0 {
			retire(open[slot])
			if open[slot], err = s.records.Create(ctx, loadTenants[slot]); err != nil {
				return err
			}
		}
		if err := appendSteps(open[slot], loadPerBurst); err != nil {
			return err
		}
	}
}

func sinkSize(folder string) (size int64) {
	for _, name := range sinkFiles(folder) {
		if info, err := os.Stat(name); err == nil {
			size += info.Size()
		}
	}
	return size
}

var hasPartitions = regexp.MustCompile(`consuming .*partitions=[1-9]`)

func (b backends) survivesKills(t *testing.T) {
	s, hosts := b.site(t, "glassbox"), []scribe{newHost(t).scribe(), newHost(t).scribe()}
	folder := filepath.Join(s.central.dir, "sink")
	withSink := s.central.write("push.yaml", s.settings+fileSink(folder))
	var shippers []*daemon
	for _, h := range hosts {
		s.enrol(h.host)
		shippers = append(shippers, h.daemon("pipeline", "ship", "--config", s.config))
	}
	ingest, push := s.central.daemon("ingest", "--config", s.config), s.central.daemon("pipeline", "push", "--config", withSink)

	var writers errgroup.Group
	finish := make(chan struct{})
	t.Cleanup(func() { _ = writers.Wait() })
	for _, h := range hosts {
		writers.Go(func() error { return h.load(t.Context(), finish) })
	}
	// Each kill comes right after this, and so hits a part that is at work.
	flows := func(after string) {
		t.Helper()
		began, size := time.Now(), sinkSize(folder)
		await(t, "both hosts' new events are stored after "+after, func() bool {
			return s.ask(fmt.Sprintf("SELECT uniqExact(host) FROM $.events WHERE toUnixTimestamp64Nano(time) > %d", began.UnixNano())) == "2"
		})
		stored := time.Since(began)
		eventually(t, "the sink grows after "+after, func() bool { return sinkSize(folder) > size })
		t.Logf("after %s, ClickHouse took %.1f s and the sink %.1f s", after, stored.Seconds(), time.Since(began).Seconds())
	}
	flows("the start")

	shippers[0].kill()
	shippers[0].start()
	flows("a shipper was killed")

	ingest.kill()
	ingest.start()
	flows("ingest was killed")

	b.kafka.Kill()
	noError(t, b.kafka.Restart())
	flows("Kafka was killed")

	b.clickHouse.Kill()
	noError(t, b.clickHouse.Restart())
	flows("ClickHouse was killed")

	push.kill()
	push.start()
	flows("push was killed")

	second := s.central.daemon("ingest", "--config", s.config)
	eventually(t, "the second ingest has partitions", func() bool { return hasPartitions.MatchString(second.log()) })
	flows("a second ingest joined")
	second.kill()

	close(finish)
	noError(t, writers.Wait())
	var want []string
	for _, h := range hosts {
		for _, tenant := range loadTenants {
			want = append(want, h.everything(tenant)...)
		}
		awaitNoLag(h.host, s.config, "ship", "ingest", "store", "store")
	}
	awaitNoLag(s.central, withSink, "ingest", "store", "store", "push")
	// No lag has to mean that all is there: nothing gets more time.
	for _, part := range append(shippers, ingest, push) {
		part.kill()
	}

	stored, lines := strings.Fields(s.ask("SELECT hash FROM $.events")), sunk(t, folder)
	sameEvents(t, "ClickHouse", stored, want)
	sameEvents(t, "the sink", lines, want)
	if len(stored) != len(want) || len(want) < len(hosts)*loadPerHost {
		t.Errorf("%d rows for %d events", len(stored), len(want))
	}
	for _, query := range []string{"SELECT reason, session, message FROM $.findings", "SELECT reason FROM $.set_aside"} {
		if rows := s.ask(query); rows != "" {
			t.Errorf("%s:\n%.2000s", query, rows)
		}
	}
	if report := s.central.must("pipeline", "reconcile", "--config", s.config); !strings.HasPrefix(report, fmt.Sprintf("WHOLE: %d events ", len(want))) {
		t.Errorf("of %d events, reconcile says\n%s", len(want), report)
	}
	t.Logf("%d events in %s streams; the sink has %d lines", len(want), s.ask("SELECT uniqExact(session) FROM $.events"), len(lines))
}
