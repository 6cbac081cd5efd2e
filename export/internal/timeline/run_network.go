package timeline

import (
	"fmt"

	"github.com/glassbox/glassbox/internal/event"
)

// exchangeKey groups one process's dealings of one kind with one party.
type exchangeKey struct {
	process uint64
	kind    string
	// party is a destination, a package manager, or a secret and its host. It is escaped.
	party          string
	failed, masked bool
	by             string
}

// exchanges is a group of routine network events. It waits in a run with the
// file events, since an installer mixes the two and each would cut the other short.
type exchanges struct {
	lines  []line
	events int
	// times is how many actions the events stand for.
	times          uint64
	sent, received uint64
	// names counts packages or methods.
	names tally
}

// addExchange takes the event if it is a routine one of the network.
func (r *run) addExchange(e Event, l line) bool {
	key := exchangeKey{process: e.Detail.GetProcess().GetId(), kind: e.Kind, failed: e.Outcome == event.Failure, masked: l.masked, by: l.by}
	var times, sent, received uint64
	var name string
	c, request, p := e.Detail.GetConnection(), e.Detail.GetHttp(), e.Detail.GetPackage()
	switch secret, forward := e.Detail.GetSecret(), e.Detail.GetPortForward(); {
	case e.Kind == event.NetConnection && c != nil:
		key.party, times, sent, received = destination(c), c.GetCount(), c.GetSentBytes(), c.GetReceivedBytes()
	case e.Kind == event.HTTPRequest && request != nil && e.Outcome != event.Attempt:
		key.party, times, sent, received = origin(string(request.GetUrl())), request.GetCount(), request.GetSentBytes(), request.GetReceivedBytes()
		name = word(request.GetMethod()) + when(request.GetStatus() != 0, " → %d", request.GetStatus())
	case (e.Kind == event.PackageDownload || e.Kind == event.PackageInstall) && p != nil:
		key.party, received, name = text(p.GetManager()), p.GetContent().GetSize(), word(p.GetName())
	case e.Kind == event.SecretUse && secret.GetHost() != "":
		key.party = secretGoing(secret)
	case e.Kind == event.PortForward && forward != nil:
		key.party, sent, received = fmt.Sprint(forward.GetPort(), when(e.Outcome == event.Success, " ended")), forward.GetSentBytes(), forward.GetReceivedBytes()
	default:
		return false
	}
	key.party = shorten(key.party, longest)
	g := r.exchanges[key]
	if g == nil {
		if r.exchanges == nil {
			r.exchanges = map[exchangeKey]*exchanges{}
		}
		g = &exchanges{}
		r.exchanges[key] = g
	}
	r.events++
	g.events++
	g.times, g.sent, g.received = g.times+max(times, 1), g.sent+sent, g.received+received
	g.names.addTimes(name, times)
	if len(g.lines) < maxListed {
		g.lines = append(g.lines, l)
	}
	return true
}

func (g *exchanges) fold(key exchangeKey) []line {
	l := g.lines[0]
	l.note = traffic(g.sent, g.received)
	// Requests and packages differ from each other, and failures in their reasons.
	distinct := key.failed || key.kind == event.HTTPRequest || key.kind == event.PackageDownload || key.kind == event.PackageInstall
	switch {
	case g.events == 1, distinct && g.events <= maxListed:
		return g.lines
	case key.kind == event.NetConnection:
		l.text = fmt.Sprintf("%s to %s", count(g.times, "connection"), key.party)
	case key.kind == event.HTTPRequest:
		l.text, l.note = fmt.Sprintf("%s to %s", count(g.times, "request"), key.party), join(shorten(g.names.String(), longest), l.note)
	case key.kind == event.PackageDownload:
		l.text, l.note = "download "+count(g.times, key.party+" package"), join(when(g.received > 0, "%s", size(g.received)), g.names.first(maxListed))
	case key.kind == event.PackageInstall:
		l.text, l.note = "install "+count(g.times, key.party+" package"), g.names.first(maxListed)
	case key.kind == event.SecretUse:
		l.text, l.note = "use secret "+key.party, times(g.times)
	default:
		l.text = fmt.Sprintf("%s to port %s", count(g.times, "forward"), key.party)
	}
	l.text = when(key.failed, "failed: ") + l.text
	return []line{l}
}
