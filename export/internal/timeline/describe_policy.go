package timeline

import (
	"fmt"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func policyChange(s subject) line {
	change := s.Detail.GetPolicyChange()
	p := change.GetPolicy()
	return line{
		level: major,
		text:  fmt.Sprintf("policy changed to version %d", change.GetVersion()),
		note:  join(networkPolicy(p.GetNetwork()), packagePolicy(p.GetPackages()), evidencePolicy(p.GetEvidence()), higherLevels(p)),
	}
}

func networkPolicy(p *glassboxv1.NetworkPolicy) string {
	return join(
		when(p.GetInternet(), "the PUBLIC INTERNET"),
		when(len(p.GetAllow()) > 0, "%s to allow", count(len(p.GetAllow()), "network rule")),
		when(len(p.GetDeny()) > 0, "%s to deny", count(len(p.GetDeny()), "network rule")),
		when(p.GetBytesPerSecond() > 0, "%s a second", size(p.GetBytesPerSecond())),
		when(p.GetMaxSentBytes() > 0, "%s sent at most", size(p.GetMaxSentBytes())),
		when(p.GetMaxBytes() > 0, "%s of traffic at most", size(p.GetMaxBytes())))
}

func packagePolicy(p *glassboxv1.PackagePolicy) string {
	var managers tally
	for _, registry := range p.GetRegistries() {
		managers.add(text(registry.GetManager()))
	}
	rules := len(p.GetAllow()) + len(p.GetDeny())
	return join(
		when(len(managers.names) > 0, "registries for %s", &managers),
		when(rules > 0, "%s", count(rules, "package rule")),
		when(len(p.GetPins()) > 0, "%s", count(len(p.GetPins()), "pin")),
		when(p.GetOnlyPinned(), "only pinned packages"),
		when(p.GetMaxBytes() > 0, "%s of packages at most", size(p.GetMaxBytes())),
		when(p.GetOffline(), "offline"))
}

func higherLevels(p *glassboxv1.Policy) string {
	return when(len(p.GetAbove()) > 0, "within %s", count(len(p.GetAbove()), "higher level"))
}

func secretSet(s subject) line {
	secret := s.Detail.GetSecret()
	return line{level: plain, text: "secret " + word(secret.GetName()) + " set", note: join(
		when(len(secret.GetHosts()) > 0, "bound to %s", s.cut(list(secret.GetHosts()))),
		when(secret.GetLifetime() != nil, "for %s", duration(secret.GetLifetime())))}
}

func secretUse(s subject) line {
	secret := s.Detail.GetSecret()
	l := line{level: plain, text: "use secret " + s.cut(secretGoing(secret)), note: join(
		when(secret.GetHeader() != "", "in %s", s.cut(word(secret.GetHeader()))), words(secret.GetReason()))}
	if secret.GetHost() == "" && s.Outcome == event.Success {
		l.note = join("the workload holds its value", l.note)
	}
	return l
}

// secretGoing names a secret and where it went, or was to go.
func secretGoing(secret *glassboxv1.SecretAction) string {
	if secret.GetHost() != "" {
		return word(secret.GetName()) + " for " + word(secret.GetHost())
	}
	return fmt.Sprintf("%s as a %s of command %d", word(secret.GetName()), text(secret.GetVia()), secret.GetCommand())
}

func secretEnd(s subject) line {
	secret := s.Detail.GetSecret()
	l := line{level: plain, text: "secret " + word(secret.GetName()) + " ended: " + words(secret.GetReason())}
	if secret.GetReason() == "session_closed" {
		l.level = noise
	}
	return l
}
