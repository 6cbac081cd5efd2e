//go:build linux && nosensor

package guest

import (
	"context"
	"io"

	"github.com/glassbox/glassbox/collectors/guestkernel/sensor"
)

// noSensor makes the guest that benchmarks compare against: it loads no BPF
// program. It never greets a host, so no session can start on it.
type noSensor struct{}

func loadSensor(sensor.Config) (noSensor, error) { return noSensor{}, nil }

func (noSensor) Watch(int) error { return nil }

func (noSensor) Serve(ctx context.Context, _ io.ReadWriter) error {
	<-ctx.Done()
	return context.Cause(ctx)
}
