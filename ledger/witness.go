package ledger

import (
	"context"

	"github.com/glassbox/glassbox/ledger/internal/hostlog"
)

// witnessing takes the host log's checkpoints to its witnesses.
type witnessing struct{}

// startWitnessing runs when a ledger is opened for writing. An error stops that.
func (l *Ledger) startWitnessing(context.Context) error { return nil }

// stopWitnessing comes after the last seal is logged.
func (l *Ledger) stopWitnessing() {}

// bundleView returns the log under the best checkpoint that covers these streams; one may be nil.
func (l *Ledger) bundleView(_ context.Context, _ ...*snapshot) (*hostlog.View, error) {
	return hostlog.Read(l.path(logFolder))
}
