package netpolicy

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"

	"github.com/glassbox/glassbox/internal/registry"
)

// Request says whether an HTTP request may be sent over a connection to t.
func (p *Policy) Request(t Target, method string, u *url.URL) Verdict {
	return p.request(t, method, u, false)
}

// Redirect is Request for a place that a registry has sent a download on to.
func (p *Policy) Redirect(t Target, u *url.URL) Verdict {
	return p.request(t, http.MethodGet, u, true)
}

func (p *Policy) request(t Target, method string, u *url.URL, redirected bool) Verdict {
	if verdict := p.Connect(t); !verdict.Allowed {
		return verdict
	}
	return p.decide(func(l *level) Verdict { return l.request(t, method, u, redirected) })
}

var encodedSlash = regexp.MustCompile(`%2[fF]`)

func (l *level) request(t Target, method string, u *url.URL, redirected bool) Verdict {
	cleanPath, plain := registry.CleanPath(u.Path), !twoReadings.MatchString(u.Path)
	// To some servers an encoded slash is part of its segment.
	unsplit, _ := url.PathUnescape(encodedSlash.ReplaceAllString(u.EscapedPath(), "%252F"))
	asked := method + " " + u.EscapedPath()
	ambiguous := func(rule string) Verdict {
		return Refusal(rule, "%s has a path that a server could read in two ways", asked)
	}
	for _, r := range l.deny {
		if !r.picks(t) || !r.hasPort(t.Port) {
			continue
		}
		if len(r.paths) > 0 && !plain {
			return ambiguous(r.place)
		}
		if r.picksRequest(method, cleanPath) || r.picksRequest(method, registry.CleanPath(unsplit)) {
			return Refusal(r.place, "%s is denied on %s", asked, t.Host())
		}
	}
	for i, known := range l.registries {
		place := fmt.Sprintf("%spackages.registries[%d]", l.prefix, i)
		item, found := known.Identify(u)
		switch {
		case !found && (!redirected || !known.Holds(u) && registry.Origin(u) != registry.Origin(known.URL)):
		case !plain:
			return ambiguous(place)
		case item.Role == registry.Publish:
			return Refusal(place, "the registry is read-only, so nothing can be pushed to %s", item.Name)
		case !reads(method, item.Role):
			return Refusal(place, "the registry is read-only, so %s is refused", asked)
		default:
			return allowed(place)
		}
	}
	rules := l.allowing(t)
	for _, r := range rules {
		if !r.forRegistry && r.picksRequest(method, cleanPath) && (plain || len(r.paths) == 0) {
			return allowed(r.place)
		}
	}
	switch {
	case len(rules) == 0:
		return l.otherwise(t)
	case !plain:
		return ambiguous(rules[0].place)
	case !rules[0].forRegistry:
		return Refusal(rules[0].place, "no rule allows %s on %s", asked, t.Host())
	case !reads(method, 0):
		return Refusal(rules[0].place, "the registry is read-only, so %s is refused", asked)
	}
	return Refusal(rules[0].place, "%s is neither an index nor a package of the registry", asked)
}

func reads(method string, role registry.Role) bool {
	if role == registry.GitFetch {
		return method == http.MethodPost
	}
	return method == http.MethodGet || method == http.MethodHead
}

// Identify says what u is, and which registries agree. Where levels differ, the
// reading that more rules apply to wins, then the higher level's. With no
// registries, it is only what u looks like; with no Role, nothing at all.
func (p *Policy) Identify(u *url.URL) (item registry.Item, from []*registry.Registry) {
	for _, l := range slices.Backward(p.levels) {
		found, agreeing := l.identify(u)
		switch {
		case found.Role == 0:
		// That an index's name ends as an archive's does means little.
		case item.Role == 0, rank(found) > rank(item) && (agreeing != nil || found.Manager != registry.Download),
			from == nil && agreeing != nil && item.Manager == registry.Download:
			item, from = found, agreeing
		case found == item && from == nil:
			from = agreeing
		}
	}
	return item, from
}

func (l *level) identify(u *url.URL) (item registry.Item, from []*registry.Registry) {
	for _, known := range l.registries {
		found, ok := known.Identify(u)
		if ok && (from == nil || rank(found) > rank(item)) {
			item, from = found, nil
		}
		if ok && found == item {
			from = append(from, known)
		}
	}
	if from != nil {
		return item, from
	}
	if guessed, looksSo := registry.Guess(u); looksSo {
		return guessed, nil
	}
	return registry.Item{}, nil
}

func rank(item registry.Item) int {
	switch {
	case item.Manager == registry.Download:
		return 1
	case item.Role == registry.Index:
		return 0
	}
	return 2
}
