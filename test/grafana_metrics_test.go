//go:build linux

package test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func alertQueries(t *testing.T) (all []boardQuery) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations struct{ Summary string }
			}
		}
	}
	noError(t, yaml.Unmarshal(succeeds(os.ReadFile(grafanaFolder+"alerts.yaml"))(t), &file))
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			all = append(all, boardQuery{rule.Alert, rule.Expr, shownLabels(rule.Annotations.Summary)})
		}
	}
	if len(all) == 0 {
		t.Fatal("no rules were found")
	}
	return all
}

var (
	// notNames is what is in PromQL beside metrics and labels: strings, ranges, operators and functions.
	notNames = regexp.MustCompile(`"[^"]*"|\[[^\]]*\]|\b(sum|by|on|and|or)\b|\w+\(`)
	promName = regexp.MustCompile(`[a-zA-Z_]\w*`)
	// labelPair is a label and its value, in a sample or a selector.
	labelPair = regexp.MustCompile(`(\w+)=~?"([^"]*)"`)
)

// hasEveryMetricNamed wants each name in a query to be a metric with a sample, or a label of one of that query's metrics.
func (s *server) hasEveryMetricNamed(t *testing.T) {
	served := s.client("").fetch(t, http.MethodGet, "/metrics", nil).body
	labelsOf := map[string][]string{"up": nil} // Prometheus makes this one, and the labels job and instance.
	for line := range strings.Lines(served) {
		if name := promName.FindString(line); line[0] != '#' {
			labelsOf[name] = nil
			for _, pair := range labelPair.FindAllStringSubmatch(line, -1) {
				labelsOf[name] = append(labelsOf[name], pair[1])
			}
		}
	}
	reasons := string(succeeds(os.ReadFile("../docs/errors.md"))(t))
	_, queries := boardQueries(t)
	for _, q := range append(queries, alertQueries(t)...) {
		names, known := promName.FindAllString(notNames.ReplaceAllString(q.text, " "), -1), []string{"job", "instance"}
		for _, name := range names {
			if labels, isMetric := labelsOf[name]; isMetric {
				known = append(append(known, name), labels...)
			}
		}
		if absent := lacking(known, slices.Concat(names, q.labels)); len(absent) > 0 || len(names) == 0 {
			t.Errorf("%s: the server has no %q, for %s", q.name, absent, q.text)
		}
		for _, pair := range labelPair.FindAllStringSubmatch(q.text, -1) {
			for reason := range strings.SplitSeq(pair[2], "|") {
				// increase() misses a series' first step, unless it is there from the start.
				unseen := strings.Contains(q.text, "increase(") && !strings.Contains(served, fmt.Sprintf("%s{reason=%q} 0", names[0], reason))
				if pair[1] == "reason" && (unseen || !strings.Contains(reasons, "| `"+reason+"` |")) {
					t.Errorf("%s: the reason %q is unknown, or its count does not start at 0", q.name, reason)
				}
			}
		}
	}
}

func TestMetricsShowTheBacklogWhileKafkaIsSilent(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	silent := succeeds(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer silent.Close()
	h.scribe().session("acme", 1)
	s := h.serve(fmt.Sprintf("pipeline: {kafka: {brokers: [%q]}}", silent.Addr()))
	defer s.kill() // It would wait for Kafka.
	served := s.client("").fetch(t, http.MethodGet, "/metrics", nil).body
	if !strings.Contains(served, "\nglassbox_kafka_reachable 0\n") || !regexp.MustCompile(`\nglassbox_ship_behind_seals [1-9]`).MatchString(served) ||
		strings.Contains(served, "glassbox_ingest_behind_messages") {
		t.Errorf("the metrics are:\n%s", served)
	}
}
