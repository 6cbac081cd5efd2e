//go:build linux

package hostagent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/glassbox/glassbox/hostagent/internal/firecracker"
	"github.com/glassbox/glassbox/hostagent/internal/machine"
	"github.com/glassbox/glassbox/hostagent/internal/qemu"
	"github.com/glassbox/glassbox/internal/jail"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func chooseDriver(config Config) (machine.Driver, error) {
	switch config.Runtime {
	case firecracker.Name:
		return firecracker.New(config.Firecracker)
	case "", "auto":
		if driver, _, err := workingFirecracker(context.Background(), config.Firecracker); err == nil {
			return driver, nil
		}
		fallthrough
	case "qemu":
		return qemu.New(machine.CheckKVM() == nil)
	case "qemu-kvm":
		if err := machine.CheckKVM(); err != nil {
			return nil, fmt.Errorf("no KVM: %w", err)
		}
		return qemu.New(true)
	case "qemu-emulated":
		return qemu.New(false)
	}
	return nil, fmt.Errorf("no runtime %q; choose auto, firecracker, qemu, qemu-kvm or qemu-emulated", config.Runtime)
}

// workingFirecracker returns the driver that "auto" prefers and what it gives, or why it is passed over.
func workingFirecracker(ctx context.Context, path string) (machine.Driver, *glassboxv1.Runtime, error) {
	driver, err := firecracker.New(path)
	if err != nil {
		return nil, nil, err
	}
	runtime, err := probe(ctx, driver.Probe)
	if err != nil {
		return nil, nil, fmt.Errorf("does not start in its jail, which needs namespaces and /dev/net/tun: %w", err)
	}
	if slices.Contains(runtime.GetJailMissing(), jail.LayerSeccomp) {
		return nil, nil, errors.New("this build has no seccomp filter; " + firecracker.Remedy)
	}
	return driver, runtime, nil
}

func probe(ctx context.Context, start func(context.Context) (*glassboxv1.Runtime, error)) (*glassboxv1.Runtime, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 30*time.Second, errors.New("no answer"))
	defer cancel()
	return start(ctx)
}
