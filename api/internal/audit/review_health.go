//go:build linux

package audit

import (
	"context"
	"fmt"

	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/internal/health"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/verify"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// GetHealth gives no evidence, and so like GetCheckpoint is not recorded: it
// has to answer when the ledger cannot write. It quotes no error.
func (r *Review) GetHealth(ctx context.Context, _ *glassboxv1.GetHealthRequest) (*glassboxv1.GetHealthResponse, error) {
	records, log := r.audit.records, health.Part{Group: "log", Name: "Checkpoint"}
	g, err := records.ReadLog()
	if err == nil {
		err = r.checkCheckpoint()
	}
	if err != nil {
		r.audit.log.ErrorContext(ctx, "the host log's checkpoint is not sound", "error", err)
		return &glassboxv1.GetHealthResponse{Checks: []*glassboxv1.HealthCheck{
			log.Failing("It cannot be read, or does not bear this host's signature; the server's log says why."),
		}}, nil
	}
	checks := []*glassboxv1.HealthCheck{log.OK(fmt.Sprintf("It bears this host's signature. Seals in the log: %d.", g.Size()))}
	hops, err := r.audit.pipeline.Health(ctx, records, tenant(ctx))
	return &glassboxv1.GetHealthResponse{Checks: append(append(checks, r.witnessHealth(ctx, g)...), hops...)}, err
}

func (r *Review) checkCheckpoint() error {
	keys, err := r.hostKeys()
	if err != nil {
		return err
	}
	signed, err := r.audit.records.Checkpoint()
	if err == nil {
		_, err = verify.Vouched(signed, verify.Options{Keys: keys})
	}
	return err
}

func (r *Review) witnessHealth(ctx context.Context, g *ledger.Log) (checks []*glassboxv1.HealthCheck) {
	quorum, authority := health.Part{Group: "witnesses", Name: "Quorum"}, health.Part{Group: "witnesses", Name: "Timestamps"}
	status, err := r.audit.records.WitnessStatus()
	switch {
	case err != nil:
		r.audit.log.ErrorContext(ctx, "the witnesses' state cannot be read", "error", err)
		return append(checks, quorum.Failing("The witnesses' state cannot be read; the server's log says why."))
	case status.Fork != nil:
		checks = append(checks, quorum.Failing("The witnesses have seen another history of this log."))
	case len(status.Witnesses) == 0:
		checks = append(checks, quorum.Off("No witnesses are set, so only the host vouches for its log."))
	default:
		checks = append(checks, quorum.Progress("cosigned by a quorum", status.Witnessed, g.Size(), g.SealTime))
	}
	progress := func(part health.Part, verb string, of ledger.Progress) *glassboxv1.HealthCheck {
		if of.Failure != "" {
			return part.Failing("The last request to it failed; `glassbox witness status` on the host says why.")
		}
		return part.Progress(verb, of.Signed, g.Size(), g.SealTime)
	}
	for _, each := range status.Witnesses {
		checks = append(checks, progress(health.Part{Group: "witnesses", Name: escape.Line(each.Name)}, "cosigned", each))
	}
	if status.Timestamps == nil {
		return append(checks, authority.Off("No timestamp authority is set."))
	}
	return append(checks, progress(authority, "timestamped", *status.Timestamps))
}
