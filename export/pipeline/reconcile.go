package pipeline

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/glassbox/glassbox/export/internal/warehouse"
	"github.com/glassbox/glassbox/internal/escape"
)

// inFlight is longer than a message takes to be stored when nothing is down.
const inFlight = 3 * time.Second

// Reconcile proves that ClickHouse holds every event of a period unchanged, and
// reports that to out. If it does not, what is wrong is named there, is stored
// as findings, and whole is false.
func (p *Pipeline) Reconcile(ctx context.Context, period Period, out io.Writer) (whole bool, _ error) {
	if err := p.need("clickhouse", "hosts_file"); err != nil {
		return false, err
	}
	hosts, err := p.hosts()
	if err != nil {
		return false, err
	}
	if err := p.warehouse.CheckSchema(ctx); err != nil {
		return false, err
	}
	keys, _ := hosts.Keys()
	report, err := p.warehouse.Reconcile(ctx, keys, period.Since, period.Until)
	if err == nil && len(report.Findings) > 0 {
		// Partitions are stored independently, so what is on its way looks missing for a moment.
		time.Sleep(inFlight)
		report, err = p.warehouse.ReconcileAgain(ctx, report)
	}
	if err == nil {
		_, err = p.warehouse.Raise(ctx, report.Findings)
	}
	if err != nil {
		return false, err
	}
	_, err = io.WriteString(out, describe(report))
	return len(report.Findings) == 0, err
}

func describe(report warehouse.Report) string {
	var text strings.Builder
	for _, f := range report.Findings {
		where := f.Host
		if f.Session != "" {
			where = "session " + f.Session
		}
		fmt.Fprintf(&text, "%-8s %s: %s\n", f.Reason, escape.Line(where), escape.Line(f.Message))
	}
	if report.Unnamed > 0 {
		fmt.Fprintf(&text, "and %d more; reconcile a shorter period to name them\n", report.Unnamed)
	}
	verdict := "WHOLE"
	if len(report.Findings) > 0 {
		verdict = "NOT WHOLE"
	}
	fmt.Fprintf(&text, "%s: %d events under %d seals are as their hosts signed them\n", verdict, report.Events, report.Seals)
	for _, host := range slices.Sorted(maps.Keys(report.Hosts)) {
		if size := report.Hosts[host]; size > 0 {
			fmt.Fprintf(&text, "  %s: proved against its log of %d entries\n", escape.Line(host), size)
		}
	}
	for _, host := range report.Strangers {
		fmt.Fprintf(&text, "Not checked: %s, whose messages are set aside because its key is not in hosts_file.\n", escape.Line(host))
	}
	if report.Clamped {
		text.WriteString("Not checked: what is older than retention_days.\n")
	}
	text.WriteString("Not checked: whether a host has signed more since; 'glassbox pipeline status' there says.\n")
	return text.String()
}
