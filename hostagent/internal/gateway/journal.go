//go:build linux

package gateway

import (
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	// Past this rate, events that repeat are counted.
	calmBurst, calmPerSecond = 200, 50
	foldInterval             = time.Second
	// refusalsKept are the distinct refusals that keep their names in one interval.
	// What was allowed always does: it has left the session.
	refusalsKept = 64
)

// journal records events, and folds floods of them.
type journal struct {
	record func(event.Observation) error
	calm   *rate.Limiter

	mu sync.Mutex
	// repeats has each event of this interval of a flood, and the sum of its repeats, if any.
	repeats  map[string]*event.Observation
	refusals int
	timer    *time.Timer
}

func newJournal(record func(event.Observation) error) journal {
	return journal{record: record, calm: rate.NewLimiter(calmPerSecond, calmBurst), repeats: map[string]*event.Observation{}}
}

// amounts points at the fields that a fold adds up. It returns nil for what is never folded.
func amounts(d *glassboxv1.Detail) []*uint64 {
	switch body := d.GetBody().(type) {
	case *glassboxv1.Detail_Dns:
		return []*uint64{&body.Dns.Count}
	case *glassboxv1.Detail_Connection:
		return []*uint64{&body.Connection.Count, &body.Connection.SentBytes, &body.Connection.ReceivedBytes}
	case *glassboxv1.Detail_Http:
		return []*uint64{&body.Http.Count, &body.Http.SentBytes, &body.Http.ReceivedBytes}
	case *glassboxv1.Detail_Limit:
		return []*uint64{&body.Limit.Count}
	}
	return nil
}

// likeness is seen without what differs between repeats, and a key for that.
func likeness(seen event.Observation, nameless bool) (event.Observation, string) {
	seen.Detail = proto.CloneOf(seen.Detail)
	for _, amount := range amounts(seen.Detail) {
		*amount = 0
	}
	const flood = "a flood of different ones, only counted"
	switch body := seen.Detail.GetBody().(type) {
	case *glassboxv1.Detail_Dns:
		if nameless {
			body.Dns = &glassboxv1.DnsQuery{Rule: body.Dns.GetRule(), Message: flood}
		}
	case *glassboxv1.Detail_Connection:
		if body.Connection.Id, body.Connection.Duration = 0, nil; nameless {
			body.Connection = &glassboxv1.Connection{Protocol: body.Connection.GetProtocol(), Rule: body.Connection.GetRule(), Message: flood}
		}
	case *glassboxv1.Detail_Http:
		if body.Http.Connection = 0; nameless {
			body.Http = &glassboxv1.HttpRequest{Rule: body.Http.GetRule(), Message: flood}
		}
	}
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(seen.Detail) // recording it would fail too
	return seen, seen.Kind + " " + seen.Outcome + " " + string(encoded)
}

// note takes over seen.
func (j *journal) note(owner *glassboxv1.Process, seen event.Observation) error {
	seen.Detail.Process = owner
	if amounts(seen.Detail) == nil || j.calm.Allow() {
		return j.record(seen)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.timer == nil {
		j.timer = time.AfterFunc(foldInterval, j.flush)
	}
	like, key := likeness(seen, false)
	if _, repeated := j.repeats[key]; !repeated {
		// Like a refusal, a query that gets no address leads nowhere.
		idle := seen.Outcome == event.Denied || seen.Kind == event.DNSQuery && seen.Detail.GetDns().GetAnswer() == ""
		if idle {
			j.refusals++
		}
		if !idle || j.refusals <= refusalsKept {
			j.repeats[key] = nil
			return j.record(seen)
		}
		like, key = likeness(seen, true)
	}
	if j.repeats[key] == nil {
		j.repeats[key] = &like
	}
	for i, sum := range amounts(j.repeats[key].Detail) {
		*sum += *amounts(seen.Detail)[i]
	}
	return nil
}

// flush records the counts so far.
func (j *journal) flush() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.timer != nil {
		j.timer.Stop()
	}
	for _, sum := range j.repeats {
		if sum != nil {
			_ = j.record(*sum) // a ledger that fails ends the session
		}
	}
	j.repeats, j.refusals, j.timer = map[string]*event.Observation{}, 0, nil
}

// text makes a guest's or a server's words fit a string field.
func text(s string) string { return strings.ToValidUTF8(s[:min(len(s), 1024)], "\uFFFD") }

func limitHit(limit string) event.Observation {
	return event.Observation{Kind: event.Limit, Outcome: event.Denied, Detail: &glassboxv1.Detail{
		Body: &glassboxv1.Detail_Limit{Limit: &glassboxv1.LimitHit{Limit: limit, Count: 1}},
	}}
}
