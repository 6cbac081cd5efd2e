package pipeline

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/glassbox/glassbox/export/internal/warehouse"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

// Summary is a session's times and counts, by the word of ClickHouse.
type Summary = warehouse.Summary

// Sessions returns, newest first, about most of a tenant's sessions that opened
// before a time on any host but one. With fewer, there are no more.
func (a *Archive) Sessions(ctx context.Context, tenant, exceptHost string, before time.Time, most int) ([]Summary, error) {
	return a.w.Sessions(ctx, tenant, exceptHost, before, most)
}

// Revision grows whenever an erasure has changed what Events gives of a session.
func (a *Archive) Revision(ctx context.Context, id record.StreamID) (uint64, error) {
	return a.w.Revision(ctx, id)
}

// EnrolledKeys returns a host's keys in hosts_file, and none if that is not set.
func (p *Pipeline) EnrolledKeys(host string) ([]verify.Key, error) {
	if p.config.GetHostsFile() == "" {
		return nil, nil
	}
	hosts, err := p.hosts()
	if err != nil {
		return nil, err
	}
	keys, err := hosts.Keys()
	return slices.DeleteFunc(keys, func(k verify.Key) bool { return !strings.HasPrefix(k.String(), host+"+") }), err
}
