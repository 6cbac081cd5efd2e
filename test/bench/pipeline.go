//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/glassbox/glassbox/internal/testpipeline"
	"github.com/glassbox/glassbox/ledger"
)

// The topic, and the name of the group and database where one of each is enough.
const pipelineName = "glassbox"

// rig is a broker, a ClickHouse and the ledger of one enrolled host.
type rig struct {
	broker  *testpipeline.Kafka
	engine  *testpipeline.ClickHouse
	records *ledger.Ledger
	dir     string
}

func withRig(run func(context.Context, *bench, *rig) error) func(context.Context, *bench) error {
	return func(ctx context.Context, b *bench) error {
		return b.inRig(ctx, "rig", func(r *rig) error { return run(ctx, b, r) })
	}
}

func (b *bench) inRig(ctx context.Context, name string, use func(*rig) error) (err error) {
	r := &rig{dir: filepath.Join(b.dir, name)}
	if r.broker, err = testpipeline.StartKafka(r.dir); err != nil {
		return err
	}
	defer r.broker.Kill()
	if r.engine, err = testpipeline.StartClickHouse(r.dir); err != nil {
		return err
	}
	defer r.engine.Kill()
	return withLedgerGuardIn(r.dir, func() (err error) {
		if r.records, err = ledger.Open(ctx, r.path("data")); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, r.records.Close()) }()
		if err := os.WriteFile(r.path("hosts.pub"), []byte(strings.Join(r.records.PublicKeys(), "\n")), 0o600); err != nil {
			return err
		}
		return use(r)
	})
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

// glassbox is a command whose consumer group and database are both called name.
func (r *rig) glassbox(ctx context.Context, name string, arguments ...string) (*exec.Cmd, error) {
	config := r.path(name + ".yaml")
	cmd := exec.CommandContext(ctx, "bin/glassbox", append(arguments, "--config", config)...)
	cmd.Env = append(os.Environ(), "GLASSBOX_DATA="+r.path("data"), "XDG_STATE_HOME="+r.dir)
	if _, err := os.Stat(config); err == nil {
		return cmd, nil
	}
	return cmd, os.WriteFile(config, fmt.Appendf(nil,
		"pipeline:\n  kafka: {brokers: [%q], topic: %s, group: %s}\n  clickhouse: {addresses: [%q], database: %[3]s}\n  hosts_file: %[5]q\n",
		r.broker.Address, pipelineName, name, r.engine.Address, r.path("hosts.pub")), 0o600)
}

// finish runs a command that has to succeed.
func (r *rig) finish(ctx context.Context, name string, arguments ...string) error {
	cmd, err := r.glassbox(ctx, name, arguments...)
	if err != nil {
		return err
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// daemon is a process that runs until it is stopped.
type daemon struct {
	cmd     *exec.Cmd
	reading sync.WaitGroup
	log     strings.Builder
	// ready is what it had logged when it was ready.
	ready string
}

// startDaemon returns once the process has logged ready, unless that is empty.
func startDaemon(cmd *exec.Cmd, ready string) (*daemon, error) {
	d := &daemon{cmd: cmd}
	log, err := cmd.StderrPipe()
	if err := errors.Join(err, cmd.Start()); err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(log)
	readUntil := func(text string) bool {
		for lines.Scan() {
			if fmt.Fprintln(&d.log, lines.Text()); text != "" && strings.Contains(lines.Text(), text) {
				return true
			}
		}
		return false
	}
	if ready != "" && !readUntil(ready) {
		return nil, errors.Join(fmt.Errorf("%s ended early", cmd), d.stop())
	}
	d.ready = d.log.String()
	d.reading.Go(func() { readUntil("") })
	return d, nil
}

func (d *daemon) stop() error {
	_ = d.cmd.Process.Signal(syscall.SIGTERM) // Wait tells if it had failed
	d.reading.Wait()
	if err := d.cmd.Wait(); err != nil {
		return fmt.Errorf("%s: %w\n%s", d.cmd, err, &d.log)
	}
	return nil
}

// startIngest returns once it has its tables and has joined its group.
func (r *rig) startIngest(ctx context.Context, name string) (*daemon, error) {
	cmd, err := r.glassbox(ctx, name, "ingest")
	if err != nil {
		return nil, err
	}
	return startDaemon(cmd, "msg=consuming")
}

// flowing runs use while the shipper and an ingest do, once an event has passed through both.
func (r *rig) flowing(ctx context.Context, use func(shipper, ingest *daemon) error) (err error) {
	ingest, err := r.startIngest(ctx, pipelineName)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ingest.stop()) }()
	cmd, err := r.glassbox(ctx, pipelineName, "pipeline", "ship")
	if err != nil {
		return err
	}
	shipper, err := startDaemon(cmd, "")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, shipper.stop()) }()
	if _, err := r.record(ctx, "first", 1, 1, 1); err != nil {
		return err
	}
	if err := r.awaitEvents(ctx, pipelineName, "first", 1); err != nil {
		return err
	}
	return use(shipper, ingest)
}

func (r *rig) number(format string, arguments ...any) (int, error) {
	answer, err := r.engine.Query(fmt.Sprintf(format, arguments...))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(answer)
}

// stored counts the events of a tenant's sessions, each once.
func (r *rig) stored(database, tenant string) (int, error) {
	return r.number("SELECT count() FROM %s.events WHERE tenant = '%s' AND role = 'session'", database, tenant)
}

func (r *rig) awaitEvents(ctx context.Context, database, tenant string, events int) error {
	return await(ctx, fmt.Sprint(events, " events in ClickHouse"), 500*time.Millisecond, func() (bool, error) {
		stored, err := r.stored(database, tenant)
		return stored == events, err
	})
}

func await(ctx context.Context, what string, every time.Duration, done func() (bool, error)) error {
	for limit := time.After(5 * time.Minute); ; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-limit:
			return fmt.Errorf("waited in vain for %s", what)
		case <-time.After(every):
		}
	}
}

// note adds a row for a figure that has no target.
func (b *bench) note(what string, got float64, unit string) {
	b.rows = append(b.rows, []string{what, fmt.Sprintf("%.4g %s", got, unit), "", "", ""})
}
