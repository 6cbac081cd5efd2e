package main

import (
	"os"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestPolicySuggestReadsASessionOrItsBundle(t *testing.T) {
	newHost(t)
	_, stream := openSession(t)
	detail, err := proto.Marshal(&glassboxv1.Detail{Body: &glassboxv1.Detail_Dns{
		Dns: &glassboxv1.DnsQuery{Name: "api.example", Type: "A", Rule: "network.allow"},
	}})
	must(t, err)
	must(t, stream.Append(ledger.Entry{Kind: event.DNSQuery, Source: event.SourceGateway, Outcome: event.Denied, Detail: detail}))
	_, err = stream.Close(t.Context())
	must(t, err)
	cli(t, "bundle", "last", "-o", "job.zip").want(t, 0)

	for _, name := range []string{"last", stream.ID().String(), "job.zip"} {
		suggested := cli(t, "policy", "suggest", name).want(t, 0, "- api.example  # REVIEW: refused by network.allow")
		must(t, os.WriteFile("p.yaml", []byte(suggested.stdout), 0o600))
		cli(t, "policy", "check", "p.yaml").want(t, 0, "ok")
	}
}

func TestPolicyCheckCoversWhatOnlyAHostKnows(t *testing.T) {
	inFolderWith(t, map[string]string{"p.yaml": "min_isolation: strong\n"})
	cli(t, "policy", "check", "p.yaml").wantError(t, exitFailure, "min_isolation")
}
