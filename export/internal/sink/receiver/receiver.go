// Package receiver speaks the protocols of the sinks' receivers.
//
// A record counts as settled only once the receiver has confirmed it, or has
// refused it for a fault that is shown to be the record's own. Any other failure
// leaves it to be sent again. No error or reason holds a credential.
package receiver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/glassbox/glassbox/internal/settings"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Record is an event or a summary on its way out.
type Record struct {
	// ID is the same each time the record is sent.
	ID                         string
	Host, Tenant, Stream, Kind string
	Seq                        uint64
	Time                       time.Time
	// Severity is OCSF's: 1 is informational and 5 critical.
	Severity int
	// Line writes the record, with no newline, cut to maxBytes.
	Line func(maxBytes int) []byte

	// Settled is set by Send.
	Settled bool
	// framed is the record as it goes into a request.
	framed []byte
}

// Refusal is a receiver's final no.
type Refusal struct {
	Reason string
	// Count of Records were refused. It is less than all if the receiver did not say which.
	Count   int
	Records []*Record
}

// protocol is what differs between receivers.
type protocol interface {
	frame(r *Record, line []byte) []byte
	// post sends one request. If it returns no error, every record is settled.
	post(ctx context.Context, records []*Record) ([]Refusal, error)
}

// Receiver holds credentials as they were when it was made. After a failure,
// make a new one: it reads them again, and assumes nothing of the other side.
type Receiver struct {
	protocol
	// The limits on the framed records of one request, and on one of them.
	requestBytes, recordBytes int
	// confirm, if set, ends each Send, and may unsettle records.
	confirm  func(context.Context) error
	close    func()
	refusals []Refusal
}

// minLine is the least that a record is cut to.
const minLine = 1536

// New checks config's receiver, and touches neither it nor the disk. format is
// "ocsf", "json" or "cef".
func New(config *glassboxv1.Sink, format string) (*Receiver, error) {
	if format != "ocsf" && (config.GetElasticsearch() != nil || config.GetOtlp() != nil) {
		return nil, settings.At(errors.New("this receiver takes only ocsf; remove the line"), "format")
	}
	switch {
	case config.GetSplunk() != nil:
		return newSplunk(config, format)
	case config.GetElasticsearch() != nil:
		return newElastic(config)
	case config.GetSyslog() != nil:
		return newSyslog(config)
	case config.GetOtlp() != nil:
		return newOTLP(config)
	case config.GetWebhook() != nil:
		return newWebhook(config, format)
	case config.GetFile() != nil:
		return newFiles(config, format)
	}
	return nil, errors.New("it has no receiver; give one of splunk, elasticsearch, syslog, otlp, webhook and file")
}

// Close drops idle connections.
func (c *Receiver) Close() {
	if c.close != nil {
		c.close()
	}
}

// Send settles records, all of them unless it fails. Refusals hold in either case.
func (c *Receiver) Send(ctx context.Context, records []*Record) ([]Refusal, error) {
	c.refusals = nil
	var err error
	for len(records) > 0 && err == nil {
		n := c.fill(records)
		err = c.deliver(ctx, records[:n])
		for _, r := range records[:n] {
			r.framed = nil
		}
		records = records[n:]
	}
	if c.confirm != nil {
		if unconfirmed := c.confirm(ctx); err == nil {
			err = unconfirmed
		}
	}
	return c.refusals, err
}

// fill frames as many records as one request takes, and at least one.
func (c *Receiver) fill(records []*Record) int {
	size := 0
	for i, r := range records {
		if r.framed == nil {
			c.fit(r, c.recordBytes)
		}
		if size += len(r.framed); size > c.requestBytes && i > 0 {
			return i
		}
	}
	return len(records)
}

// fit frames r within limit. How much the frame adds depends on the line.
func (c *Receiver) fit(r *Record, limit int) {
	for room := limit; ; {
		line := r.Line(max(room, minLine))
		if r.framed = c.frame(r, line); len(r.framed) <= limit || room <= minLine {
			return
		}
		room = min(room, len(line))*limit/len(r.framed) - 64
	}
}

// deliver posts records, and narrows down a failure that one of them may have caused.
func (c *Receiver) deliver(ctx context.Context, records []*Record) error {
	if len(records) == 0 {
		return nil
	}
	refusals, err := c.post(ctx, records)
	c.refusals = append(c.refusals, refusals...)
	var large tooLarge
	var bad badRecord
	switch {
	case err == nil:
		for _, r := range records {
			r.Settled = true
		}
	case errors.As(err, &large) && len(records) == 1:
		before := len(records[0].framed)
		if c.fit(records[0], before*3/4); len(records[0].framed) >= before {
			return fmt.Errorf("%w; let it take requests of 4 KiB at least", err)
		}
		return c.deliver(ctx, records)
	case errors.As(err, &large):
		c.requestBytes = min(c.requestBytes, len(join(nil, records, ""))/2)
		return c.deliverParts(ctx, records[:len(records)/2], records[len(records)/2:])
	case errors.As(err, &bad) && len(records) == 1:
		return c.refuse(ctx, records[0], bad)
	case errors.As(err, &bad) && bad.at >= 0 && bad.at < len(records):
		return c.deliverParts(ctx, records[:bad.at], records[bad.at:bad.at+1], records[bad.at+1:])
	case errors.As(err, &bad):
		return c.deliverParts(ctx, records[:len(records)/2], records[len(records)/2:])
	}
	return err
}

func (c *Receiver) deliverParts(ctx context.Context, parts ...[]*Record) error {
	for _, part := range parts {
		if err := c.deliver(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

// refuse gives up on a record that was turned down on its own.
func (c *Receiver) refuse(ctx context.Context, r *Record, bad badRecord) error {
	if !bad.certain {
		// A wrong secret or port gets a 400 too. The record is at fault only
		// if it fails both before and after an empty request passes.
		if _, err := c.post(ctx, nil); err != nil {
			return err
		}
		refusals, err := c.post(ctx, []*Record{r})
		if !errors.As(err, &bad) {
			c.refusals, r.Settled = append(c.refusals, refusals...), err == nil
			return err
		}
	}
	c.refusals, r.Settled = append(c.refusals, Refusal{bad.Error(), 1, []*Record{r}}), true
	return nil
}

// tooLarge is a request that a smaller one might get past.
type tooLarge struct{ error }

// badRecord is a request that was turned down for what it holds.
type badRecord struct {
	error
	// at is the record that the receiver blames, or -1.
	at int
	// certain is false if a fault of the settings would look the same.
	certain bool
}

// Throttled is a failure that came with a time to wait.
type Throttled struct {
	error
	Wait time.Duration
}

func join(body []byte, records []*Record, separator string) []byte {
	for i, r := range records {
		if i > 0 {
			body = append(body, separator...)
		}
		body = append(body, r.framed...)
	}
	return body
}
