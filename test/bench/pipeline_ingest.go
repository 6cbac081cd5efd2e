//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/glassbox/glassbox/test/bench/paired"
)

const (
	ingestSessions, ingestSeals, ingestSealSize = 24, 25, 500
	ingestEvents                                = ingestSessions * ingestSeals * ingestSealSize
	rowsTopic                                   = "rows"
)

func init() { register("pipeline-ingest", withRig(benchIngest)) }

func benchIngest(ctx context.Context, b *bench, r *rig) error {
	program, err := b.build(ctx, "./export/internal/baseline")
	if err != nil {
		return err
	}
	bare := func(arguments ...string) *exec.Cmd {
		return exec.CommandContext(ctx, program, append(arguments, "-kafka", r.broker.Address, "-topic", rowsTopic, "-clickhouse", r.engine.Address)...)
	}
	if _, err := r.record(ctx, benchTenant, ingestSessions, ingestSeals, ingestSealSize); err != nil {
		return err
	}
	if err := r.finish(ctx, pipelineName, "pipeline", "ship", "--once"); err != nil {
		return err
	}
	if output, err := bare("-ledger", r.path("data")).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}

	// Each trial is a new group and a new database, and all must store the same rows.
	var trials int
	var firstSum string
	trial := func(topic string, start func(name string) (*daemon, error)) paired.Trial {
		return func(ctx context.Context) (time.Duration, error) {
			trials++
			name := fmt.Sprint("trial", trials)
			took, err := r.drain(ctx, topic, name, start)
			if err != nil {
				return 0, err
			}
			sum, err := r.engine.Query("SELECT count(), sum(cityHash64(*)) FROM " + name + ".event_rows WHERE role = 'session'")
			if trials == 1 {
				firstSum = sum
			}
			if err == nil && sum != firstSum {
				return 0, fmt.Errorf("the rows' count and sum are %q, and were %q", sum, firstSum)
			}
			_, failure := r.engine.Query("DROP DATABASE " + name + " SYNC")
			return took, errors.Join(err, failure)
		}
	}
	ingest := func(name string) (*daemon, error) { return r.startIngest(ctx, name) }
	err = b.compare(ctx, fmt.Sprintf("ingest of %d events / bare copy", ingestEvents), 1.43, 12,
		trial(rowsTopic, func(name string) (*daemon, error) {
			return startDaemon(bare("-name", name, "-rows", fmt.Sprint(ingestEvents)), "msg=consuming")
		}),
		trial(pipelineName, ingest))
	if err != nil {
		return err
	}
	if _, err := r.drain(ctx, pipelineName, pipelineName, ingest); err != nil {
		return err
	}
	return b.reportStorage(ctx, r)
}

// drain times a consumer from when it has joined a group until it has committed all of a topic.
func (r *rig) drain(ctx context.Context, topic, group string, start func(group string) (*daemon, error)) (time.Duration, error) {
	const partitions = 12
	transport := &kafka.Transport{}
	defer transport.CloseIdleConnections()
	client := &kafka.Client{Addr: kafka.TCP(r.broker.Address), Transport: transport}
	var ids []int
	var wanted []kafka.OffsetRequest
	for id := range partitions {
		ids, wanted = append(ids, id), append(wanted, kafka.LastOffsetOf(id))
	}
	ends, err := client.ListOffsets(ctx, &kafka.ListOffsetsRequest{Topics: map[string][]kafka.OffsetRequest{topic: wanted}})
	if err != nil {
		return 0, err
	}
	var messages int64
	for _, p := range ends.Topics[topic] {
		if messages += p.LastOffset; p.Error != nil {
			return 0, p.Error
		}
	}
	consumer, err := start(group)
	if err != nil {
		return 0, err
	}
	began := time.Now()
	err = await(ctx, "the last commit", 25*time.Millisecond, func() (bool, error) {
		done, err := client.OffsetFetch(ctx, &kafka.OffsetFetchRequest{GroupID: group, Topics: map[string][]int{topic: ids}})
		if err != nil {
			return false, err
		}
		left := messages
		for _, p := range done.Topics[topic] {
			left -= max(p.CommittedOffset, 0)
		}
		return left == 0, nil
	})
	return time.Since(began), errors.Join(err, consumer.stop())
}

func (b *bench) reportStorage(ctx context.Context, r *rig) error {
	if err := r.awaitEvents(ctx, pipelineName, benchTenant, ingestEvents); err != nil {
		return err
	}
	for _, table := range []string{"event_rows", "seals", "log_hashes", "checkpoints"} {
		if _, err := r.engine.Query(fmt.Sprintf("OPTIMIZE TABLE %s.%s FINAL", pipelineName, table)); err != nil {
			return err
		}
	}
	stored, err := r.number("SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = '%s'", pipelineName)
	sealed, failure := r.number("SELECT sum(length(header) + length(salt) + length(detail)) FROM %s.event_rows", pipelineName)
	b.note(fmt.Sprintf("stored for each event of %d sealed bytes, in all tables", sealed/ingestEvents), float64(stored)/ingestEvents, "bytes")
	return errors.Join(err, failure)
}
