//go:build linux

package machine

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// CheckKVM says why KVM cannot be used, if so. It looks at the CPU before it
// touches /dev/kvm, which some hosts offer without hardware behind it.
func CheckKVM() error {
	flags := strings.Fields(firstCPU()["flags"])
	if !slices.Contains(flags, "vmx") && !slices.Contains(flags, "svm") {
		return errors.New("this CPU shows neither vmx nor svm; turn on virtualization in the firmware, or use a host with nested virtualization")
	}
	device, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("%w; load the kvm module and join the kvm group", err)
	}
	return device.Close()
}

// HostCPU describes this host's CPU, as far as a snapshot must fit it.
func HostCPU() string {
	cpu := firstCPU()
	return cpu["model name"] + cpu["flags"]
}

// firstCPU returns the fields of /proc/cpuinfo's first entry.
func firstCPU() map[string]string {
	fields := map[string]string{}
	file, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return fields
	}
	defer file.Close()
	for lines := bufio.NewScanner(file); lines.Scan() && lines.Text() != ""; {
		name, value, _ := strings.Cut(lines.Text(), ":")
		fields[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return fields
}
