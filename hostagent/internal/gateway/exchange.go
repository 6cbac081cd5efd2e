//go:build linux

package gateway

import (
	"errors"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/netpolicy"
	"github.com/glassbox/glassbox/internal/registry"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	maxURL = 4096
	// A request that lasts this long is recorded as an attempt, before its end.
	longRequest = 5 * time.Second
)

// exchange is the record of one request.
type exchange struct {
	in             *inspector
	method, via    string
	url            *url.URL
	status         atomic.Uint32
	sent, received atomic.Uint64

	mu      sync.Mutex
	rule    string
	failure error
	long    *time.Timer
	ended   bool
}

func (in *inspector) newExchange(method string, u *url.URL, via string) *exchange {
	return &exchange{in: in, method: method, url: u, via: via}
}

func (x *exchange) allow(verdict netpolicy.Verdict) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.rule, x.long = verdict.Rule, time.AfterFunc(longRequest, func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		if !x.ended {
			x.note(event.Attempt, &glassboxv1.HttpRequest{Rule: x.rule})
		}
	})
}

// fail returns the refusal that err is, if it is one, and tells of it.
func (x *exchange) fail(err error) netpolicy.Verdict {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.failure = err
	refusal, refused := errors.AsType[netpolicy.Verdict](err)
	if refused && x.via == "" {
		x.in.gateway.denials.add(x.in.process, x.method+" "+registry.Origin(x.url)+x.url.EscapedPath(), refusal)
	}
	return refusal
}

// end records the result, once.
func (x *exchange) end() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ended {
		return
	}
	if x.ended = true; x.long != nil {
		x.long.Stop()
	}
	outcome, record := event.Success, &glassboxv1.HttpRequest{Rule: x.rule, SentBytes: x.sent.Load(), ReceivedBytes: x.received.Load()}
	if refusal, refused := errors.AsType[netpolicy.Verdict](x.failure); refused {
		outcome, record.Rule, record.Message = event.Denied, refusal.Rule, refusal.Message
	} else if x.failure != nil {
		outcome, record.Message = event.Failure, x.failure.Error()
	}
	x.note(outcome, record)
}

func (x *exchange) note(outcome string, record *glassboxv1.HttpRequest) {
	record.Connection, record.Method, record.Status, record.Count, record.Via = x.in.id, x.method, x.status.Load(), 1, x.via
	record.Url = []byte(registry.Origin(x.url) + x.url.RequestURI())
	detail := &glassboxv1.Detail{Body: &glassboxv1.Detail_Http{Http: record}}
	// Before it is cut, or the start of a secret could stay.
	x.in.gateway.config.Vault.Mask().Detail(detail)
	record.Method, record.Message = text(record.GetMethod()), text(record.GetMessage())
	record.Url, record.UrlCut = record.GetUrl()[:min(len(record.GetUrl()), maxURL)], len(record.GetUrl()) > maxURL
	// A ledger that fails ends the session.
	_ = x.in.gateway.journal.note(x.in.process, event.Observation{Kind: event.HTTPRequest, Outcome: outcome, Detail: detail})
}
