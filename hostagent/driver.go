//go:build linux

package hostagent

import (
	"fmt"

	"github.com/glassbox/glassbox/hostagent/internal/firecracker"
	"github.com/glassbox/glassbox/hostagent/internal/machine"
	"github.com/glassbox/glassbox/hostagent/internal/qemu"
)

func chooseDriver(config Config) (machine.Driver, error) {
	switch config.Runtime {
	case firecracker.Name:
		return firecracker.New(config.Firecracker)
	case "", "auto", "qemu":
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
