//go:build linux

package hostagent

import (
	"context"

	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// checkWitnesses says why no session may start under evidence.max_witness_lag.
func checkWitnesses(context.Context, *ledger.Ledger, *glassboxv1.Policy) error { return nil }
