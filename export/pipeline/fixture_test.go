//go:build linux

package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/export/internal/bus"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/testpipeline"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

var (
	broker *testpipeline.Kafka
	engine *testpipeline.ClickHouse
	rigs   atomic.Int32
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func TestMain(m *testing.M) {
	if os.Getenv("GLASSBOX_TEST_VM") != "" {
		dir := must(os.MkdirTemp("", "glassbox-pipeline-"))
		defer os.RemoveAll(dir)
		var starting sync.WaitGroup
		starting.Go(func() { broker = must(testpipeline.StartKafka(dir)) })
		engine = must(testpipeline.StartClickHouse(dir))
		starting.Wait()
		defer broker.Kill()
		defer engine.Kill()
	}
	m.Run()
}

// rig is a topic and a database of its own, with one ingest.
type rig struct {
	*Pipeline
	t *testing.T
}

func newRig(t *testing.T, change ...func(*glassboxv1.Pipeline)) *rig {
	if broker == nil {
		t.Skip("needs Kafka and ClickHouse; run `make test`")
	}
	t.Parallel()
	name := fmt.Sprint("rig", rigs.Add(1))
	config := &glassboxv1.Pipeline{
		Kafka:      &glassboxv1.Kafka{Brokers: []string{broker.Address}, Topic: name, Group: name, Partitions: 2},
		Clickhouse: &glassboxv1.ClickHouse{Addresses: []string{engine.Address}, Database: name},
		HostsFile:  filepath.Join(t.TempDir(), "hosts.pub"),
	}
	for _, apply := range change {
		apply(config)
	}
	r := &rig{must(Open(config, t.TempDir(), slog.New(slog.NewTextHandler(t.Output(), nil)))), t}
	r.enrol(string(sample("host.pub")))
	ctx, stop := context.WithCancel(context.WithoutCancel(t.Context()))
	var ingesting sync.WaitGroup
	ingesting.Go(func() { check(r.Ingest(ctx)) })
	t.Cleanup(func() {
		stop()
		ingesting.Wait()
		r.Close()
	})
	return r
}

const samples = "../../ledger/testdata/parcels-v1/"

func sample(name string) []byte { return must(os.ReadFile(samples + name)) }

// enrol's first call in a test replaces the key that let ingest start.
func (r *rig) enrol(keys string) {
	known, _ := os.ReadFile(r.config.HostsFile)
	known = bytes.TrimPrefix(known, sample("host.pub"))
	// Ingest may be starting, and refuses an empty file.
	check(os.WriteFile(r.config.HostsFile+".new", append(known, keys...), 0o600))
	check(os.Rename(r.config.HostsFile+".new", r.config.HostsFile))
}

// send puts messages in one partition, and waits until they are dealt with.
func (r *rig) send(values ...[]byte) {
	var messages []bus.Message
	for _, value := range values {
		messages = append(messages, bus.Message{Key: []byte("key"), Value: value})
	}
	check(r.bus.Send(r.t.Context(), messages))
	r.settle()
}

func (r *rig) sendSamples(pattern string) {
	var values [][]byte
	for _, name := range must(filepath.Glob(samples + pattern)) {
		values = append(values, must(os.ReadFile(name)))
	}
	r.send(values...)
}

func (r *rig) settle() {
	r.t.Helper()
	r.bus.Close() // Its cached metadata may be from before there was a topic, and so any lag.
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		lag, err := r.bus.Lag(r.t.Context())
		if lag == 0 && err == nil {
			return
		}
		if time.Since(began) > 90*time.Second {
			r.t.Fatalf("%d messages were never stored: %v", lag, err)
		}
	}
}

// sql puts the rig's database in place of "$".
func (r *rig) sql(query string) string {
	return must(engine.Query(strings.ReplaceAll(query, "$", r.config.Clickhouse.Database)))
}

func (r *rig) expect(query, want string) {
	r.t.Helper()
	if got := r.sql(query); got != want {
		r.t.Errorf("%s gave %q, want %q", query, got, want)
	}
}

// reconciles expects a line for each of findings, and no other.
func (r *rig) reconciles(findings ...string) {
	r.t.Helper()
	var report strings.Builder
	whole := must(r.Reconcile(r.t.Context(), Period{}, &report))
	before, _, _ := strings.Cut(report.String(), "WHOLE")
	wrong := whole != (findings == nil) || strings.Count(before, "\n") != len(findings)
	for _, finding := range findings {
		wrong = wrong || !strings.Contains(before, finding)
	}
	if wrong {
		r.t.Errorf("want %q, got\n%s", findings, &report)
	}
}

// host is a ledger and its shipper.
type host struct {
	*Pipeline
	records *ledger.Ledger
	rig     *rig
	data    string
}

// guards keeps tests from racing over the variable that names the fork guard's folder.
var guards sync.Mutex

// open gives each ledger a fork guard of its own, as another machine would have.
func (r *rig) open(data string) *host {
	guards.Lock()
	defer guards.Unlock()
	check(os.Setenv("XDG_STATE_HOME", r.t.TempDir()))
	h := &host{must(Open(r.config, data, r.log)), must(ledger.Open(r.t.Context(), data)), r, data}
	r.t.Cleanup(func() { _, _ = h.Close(), h.records.Close() })
	return h
}

func (h *host) keys() string { return strings.Join(h.records.PublicKeys(), "\n") + "\n" }

func (r *rig) host() *host {
	h := r.open(r.t.TempDir())
	r.enrol(h.keys())
	return h
}

func (h *host) ship() {
	check(h.Ship(h.rig.t.Context(), h.records, true))
	h.rig.settle()
}

func (h *host) replay(session record.StreamID) {
	_, _, err := h.Replay(h.rig.t.Context(), h.records, Period{}, session)
	check(err)
	h.rig.settle()
}

func entry(kind, outcome string, detail *glassboxv1.Detail) ledger.Entry {
	return ledger.Entry{Kind: kind, Source: event.SourceGuestKernel, Outcome: cmp.Or(outcome, event.Success), Detail: must(proto.Marshal(detail))}
}

func exec(program string, arguments ...string) ledger.Entry {
	e := &glassboxv1.Exec{Executable: &glassboxv1.File{Path: []byte(program)}, Sha256: []byte(strings.Repeat(program, 32)[:32])}
	for _, argument := range arguments {
		e.Argv = append(e.Argv, []byte(argument))
	}
	return entry(event.ProcessExec, "", &glassboxv1.Detail{Body: &glassboxv1.Detail_Exec{Exec: e}})
}

func execs(n int) (all []ledger.Entry) {
	for i := range n {
		all = append(all, exec("/bin/step", "step", fmt.Sprint(i)))
	}
	return all
}

// begin returns an open session with a signed seal after each group.
func (h *host) begin(tenant string, groups ...[]ledger.Entry) *ledger.Stream {
	s := must(h.records.Create(h.rig.t.Context(), tenant))
	for _, group := range groups {
		check(s.Append(group...))
		must(s.Receipt(h.rig.t.Context()))
	}
	return s
}

func (h *host) session(tenant string, groups ...[]ledger.Entry) record.StreamID {
	return must(h.begin(tenant, groups...).Close(h.rig.t.Context())).Stream
}
