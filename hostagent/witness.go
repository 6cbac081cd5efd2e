//go:build linux

package hostagent

import (
	"context"
	"fmt"
	"time"

	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// checkWitnesses says why no session may start: the witnesses have shown the log
// to be a fork, or are further behind than evidence.max_witness_lag.
func checkWitnesses(ctx context.Context, records *ledger.Ledger, policy *glassboxv1.Policy) error {
	bound := policy.GetEvidence().GetMaxWitnessLag()
	status, err := records.WitnessStatus()
	if bound == nil {
		return status.Fork
	}
	// The lag may be left from an outage that has ended while nothing ran here.
	if err == nil && status.Fork == nil && status.Lag > bound.AsDuration() {
		status, err = records.AwaitWitnesses(ctx)
	}
	switch {
	case err != nil:
		return err
	case status.Fork != nil:
		return status.Fork
	case len(status.Witnesses) == 0:
		return fmt.Errorf("%w: evidence.max_witness_lag is set, and this host has no witnesses; `glassbox witness set` gives it some", ErrPolicy)
	case status.Lag > bound.AsDuration():
		return fmt.Errorf("%w: the witnesses lag by %v, and evidence.max_witness_lag is %v; `glassbox witness status` says why",
			ErrPolicy, status.Lag.Round(time.Millisecond), bound.AsDuration())
	}
	return nil
}
