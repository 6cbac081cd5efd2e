//go:build linux

package api

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/glassbox/glassbox/export/pipeline"
	"github.com/glassbox/glassbox/ledger"
)

const (
	// kafkaPatience is well inside Prometheus's usual timeout of 10 s.
	kafkaPatience = 3 * time.Second
	// kafkaRest keeps callers of /metrics, who need no key, from loading Kafka.
	kafkaRest = time.Second
)

// backlogCollector reports how far the shipper and ingest are behind.
type backlogCollector struct {
	pipeline                *pipeline.Pipeline
	records                 *ledger.Ledger
	ship, ingest, reachable *prometheus.Desc

	mu       sync.Mutex
	asked    time.Time
	messages int64
	failure  error
}

func newBacklogCollector(p *pipeline.Pipeline, records *ledger.Ledger) *backlogCollector {
	return &backlogCollector{
		pipeline: p, records: records,
		ship:      prometheus.NewDesc("glassbox_ship_behind_seals", "This host's seals that Kafka has not acknowledged.", nil, nil),
		ingest:    prometheus.NewDesc("glassbox_ingest_behind_messages", "Messages in Kafka, of all hosts, that ingest has not stored.", nil, nil),
		reachable: prometheus.NewDesc("glassbox_kafka_reachable", "1 if Kafka answered when it was asked for ingest's backlog.", nil, nil),
	}
}

func (c *backlogCollector) Describe(to chan<- *prometheus.Desc) {
	to <- c.ship
	to <- c.ingest
	to <- c.reachable
}

func (c *backlogCollector) Collect(to chan<- prometheus.Metric) {
	gauge := func(of *prometheus.Desc, value float64) {
		to <- prometheus.MustNewConstMetric(of, prometheus.GaugeValue, value)
	}
	if seals, err := c.pipeline.Unshipped(c.records); err != nil {
		// This raises the alarm, where an error would cost every other metric.
		gauge(c.ship, math.Inf(1))
	} else {
		gauge(c.ship, float64(seals))
	}
	if messages, err := c.askKafka(); err != nil {
		gauge(c.reachable, 0)
	} else {
		gauge(c.reachable, 1)
		gauge(c.ingest, float64(messages))
	}
}

func (c *backlogCollector) askKafka() (messages int64, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.asked) >= kafkaRest {
		ctx, cancel := context.WithTimeout(context.Background(), kafkaPatience)
		defer cancel()
		c.messages, c.failure = c.pipeline.Uningested(ctx)
		c.asked = time.Now()
	}
	return c.messages, c.failure
}
