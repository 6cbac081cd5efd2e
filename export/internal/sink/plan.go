package sink

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/glassbox/glassbox/export"
	"github.com/glassbox/glassbox/export/internal/feed"
	"github.com/glassbox/glassbox/export/internal/siem"
	"github.com/glassbox/glassbox/export/internal/sink/receiver"
	"github.com/glassbox/glassbox/internal/eventfilter"
	"github.com/glassbox/glassbox/internal/settings"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// plan is a sink's settings, checked: what it sends, and how.
type plan struct {
	config     *glassboxv1.Sink
	tenants    []string
	filter     eventfilter.Filter
	format     siem.Format
	maxBackoff time.Duration
}

func newPlan(config *glassboxv1.Sink) (p *plan, err error) {
	p = &plan{config: config, maxBackoff: time.Minute}
	if err := checkName(config.GetName()); err != nil {
		return nil, settings.At(err, "name")
	}
	for i, given := range config.GetTenants() {
		tenant := strings.ToLower(strings.TrimSpace(given))
		if !plainName.MatchString(tenant) {
			return nil, settings.At(fmt.Errorf("no tenant can be named %.80q; to send all, remove tenants", given), "tenants", strconv.Itoa(i))
		}
		p.tenants = append(p.tenants, tenant)
	}
	kinds, err := export.ParseKinds(config.GetFilter().GetKinds())
	if err != nil {
		return nil, settings.At(err, "filter", "kinds")
	}
	if p.filter, err = eventfilter.Parse(config.GetFilter(), kinds.Match); err != nil {
		field, why, _ := strings.Cut(err.Error(), ": ")
		return nil, settings.At(errors.New(why), "filter", field)
	}
	if p.format, err = siem.Parse(cmp.Or(config.GetFormat(), "ocsf")); err != nil || p.format.Head() != nil {
		return nil, settings.At(fmt.Errorf("a sink cannot send %.40q; give ocsf, json or cef", config.GetFormat()), "format")
	}
	if given := config.GetMaxBackoff(); given != nil {
		if p.maxBackoff = given.AsDuration(); p.maxBackoff <= 0 {
			return nil, settings.At(errors.New("give a time such as 30s"), "max_backoff")
		}
	}
	if _, err := p.connect(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *plan) connect() (*receiver.Receiver, error) { return receiver.New(p.config, p.format.Name()) }

// records filters first, so that a summary counts only what the sink may see.
func (p *plan) records(events []feed.Event) (records []*receiver.Record) {
	var picked []feed.Event
	for _, e := range events {
		if p.picks(e) {
			picked = append(picked, e)
		}
	}
	var summaries []siem.Summary
	if !p.config.GetEveryFileEvent() {
		picked, summaries = siem.Summarize(picked)
	}
	for _, e := range picked {
		r := &receiver.Record{
			ID: e.Hash.String(), Host: e.Host, Tenant: e.Tenant, Kind: e.Kind, Seq: e.Seq, Time: e.Time, Severity: siem.Severity(e),
			Line: func(maxBytes int) []byte { return p.format.Append(nil, e, maxBytes) },
		}
		if e.Stream != (record.StreamID{}) {
			r.Stream = e.Stream.String()
		}
		records = append(records, r)
	}
	for _, s := range summaries {
		records = append(records, &receiver.Record{
			ID: s.ID.String(), Host: s.Host, Tenant: s.Tenant, Stream: s.Stream.String(), Kind: siem.SummaryKind, Seq: s.FirstSeq, Time: s.Time, Severity: 1,
			Line: func(maxBytes int) []byte { return p.format.AppendSummary(nil, s, maxBytes) },
		})
	}
	return records
}

func (p *plan) picks(e feed.Event) bool {
	if p.config.GetFilter() == nil {
		return true
	}
	if !p.filter.MatchHeader(e.Kind, e.Source, e.Outcome, e.Time) {
		return false
	}
	return p.filter.MatchEncoded(e.Detail)
}
