// Baseline copies rows from Kafka into ClickHouse, for test/bench: the same
// table and rows as ingest's, but ready-made, with no checks and no other table.
//
// With -ledger it puts the rows of that data folder on the topic, a message for
// each seal, and ends. Otherwise it makes the tables, logs "consuming" when it
// has its first message, copies -rows rows, and waits for SIGTERM.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"

	"github.com/glassbox/glassbox/export/internal/bus"
	"github.com/glassbox/glassbox/export/internal/warehouse"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/parcel"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// batchRows is about what fills one of ingest's batches.
const batchRows = 50_000

type options struct {
	broker, topic, engine, name, ledger string
	rows                                int
}

func main() {
	var o options
	flag.StringVar(&o.broker, "kafka", "", "the broker's `address`")
	flag.StringVar(&o.topic, "topic", "", "the `topic` of rows")
	flag.StringVar(&o.engine, "clickhouse", "", "ClickHouse's `address`")
	flag.StringVar(&o.name, "name", "", "the `name` of the consumer group and of the database")
	flag.StringVar(&o.ledger, "ledger", "", "fill the topic from this data `folder`")
	flag.IntVar(&o.rows, "rows", 0, "how many rows the topic holds")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	run := o.copyRows
	if o.ledger != "" {
		run = o.fill
	}
	err := run(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "baseline:", err)
		os.Exit(1)
	}
}

// fill keys, compresses and partitions as the shipper does.
func (o *options) fill(ctx context.Context) error {
	records, err := ledger.OpenReadOnly(o.ledger)
	if err != nil {
		return err
	}
	defer records.Close()
	to, err := bus.Open(&glassboxv1.Kafka{Brokers: []string{o.broker}, Topic: o.topic})
	if err != nil {
		return err
	}
	defer to.Close()
	log, err := records.ReadLog()
	if err != nil {
		return err
	}
	for index := range log.Size() {
		p, err := log.Parcel(index, func(p *parcel.Parcel) bool { return p.Charter.Role == parcel.RoleSession })
		if err == nil && p != nil && len(p.Events) > 0 {
			err = to.Send(ctx, []bus.Message{{Key: []byte(p.Charter.Stream.String()), Value: encode(warehouse.Rows(p))}})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type batch struct {
	rows     [][]warehouse.Row
	messages []kafka.Message
}

// copyRows reads the next batch while the last is being inserted.
func (o *options) copyRows(ctx context.Context) error {
	tables, err := warehouse.Open(&glassboxv1.ClickHouse{Addresses: []string{o.engine}, Database: o.name})
	if err != nil {
		return err
	}
	if err := errors.Join(tables.Migrate(ctx), tables.Close()); err != nil {
		return err
	}
	conn, err := clickhouse.Open(&clickhouse.Options{Addr: []string{o.engine}, Settings: clickhouse.Settings{"async_insert": 0}})
	if err != nil {
		return err
	}
	defer conn.Close()
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: []string{o.broker}, Topic: o.topic, GroupID: o.name, MaxBytes: 4 << 20, MaxWait: time.Second})
	defer reader.Close()

	batches := make(chan batch)
	both, copying := errgroup.WithContext(ctx)
	both.Go(func() error { return o.read(copying, reader, batches) })
	both.Go(func() error {
		for b := range batches {
			if err := o.insert(copying, conn, b.rows); err != nil {
				return err
			}
			if err := reader.CommitMessages(copying, b.messages...); err != nil {
				return err
			}
		}
		return nil
	})
	// The last commit may be seen, and the signal sent, before its answer is here.
	if err := both.Wait(); err != nil && ctx.Err() == nil {
		return err
	}
	<-ctx.Done()
	return nil
}

func (o *options) read(ctx context.Context, reader *kafka.Reader, batches chan<- batch) error {
	defer close(batches)
	var b batch
	for read, sent := 0, 0; read < o.rows; {
		m, err := reader.FetchMessage(ctx)
		if err != nil {
			return err
		}
		if read == 0 {
			fmt.Fprintln(os.Stderr, "msg=consuming")
		}
		rows := decode(m.Value)
		b.rows, b.messages = append(b.rows, rows), append(b.messages, m)
		if read += len(rows); read-sent < batchRows && read < o.rows {
			continue
		}
		select {
		case batches <- b:
			b, sent = batch{}, read
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (o *options) insert(ctx context.Context, conn clickhouse.Conn, groups [][]warehouse.Row) error {
	block, err := conn.PrepareBatch(ctx, fmt.Sprintf("INSERT INTO %s.event_rows (%s)", o.name, warehouse.Columns))
	if err != nil {
		return err
	}
	defer block.Close()
	for _, rows := range groups {
		for i := range rows {
			if err := block.Append(rows[i].Values()...); err != nil {
				return err
			}
		}
	}
	return block.Send()
}
