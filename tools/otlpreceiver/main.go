// Command otlpreceiver runs the OpenTelemetry Collector's own OTLP receiver on
// the address it is given, for the sinks' tests. It prints each log record that
// the receiver understood as a line of JSON, and ends when its input does.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: otlpreceiver HOST:PORT")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, address string) error {
	factory := otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	if err := confmap.NewFromStringMap(map[string]any{"protocols::http::endpoint": address}).Unmarshal(config); err != nil {
		return err
	}
	next, err := consumer.NewLogs((&printer{out: bufio.NewWriter(os.Stdout)}).print)
	if err != nil {
		return err
	}
	logs, err := factory.CreateLogs(ctx, receiver.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: componenttest.NewNopTelemetrySettings()}, config, next)
	if err != nil {
		return err
	}
	if err := logs.Start(ctx, componenttest.NewNopHost()); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, logs.Shutdown(ctx))
}

type printer struct {
	sync.Mutex
	out *bufio.Writer
}

func (p *printer) print(_ context.Context, logs plog.Logs) error {
	p.Lock()
	defer p.Unlock()
	for _, resource := range logs.ResourceLogs().All() {
		for _, scope := range resource.ScopeLogs().All() {
			for _, record := range scope.LogRecords().All() {
				if err := json.NewEncoder(p.out).Encode(map[string]any{
					"resource":   resource.Resource().Attributes().AsRaw(),
					"attributes": record.Attributes().AsRaw(),
					"time":       record.Timestamp().AsTime(),
					"severity":   record.SeverityNumber().String(),
					"name":       record.EventName(),
					"body":       record.Body().AsString(),
				}); err != nil {
					return err
				}
			}
		}
	}
	return p.out.Flush()
}
