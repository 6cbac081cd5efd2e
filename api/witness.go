//go:build linux

package api

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/glassbox/glassbox/ledger"
)

func witnessMetrics(*ledger.Ledger) []prometheus.Collector { return nil }
