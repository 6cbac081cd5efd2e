//go:build linux

package hostagent

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/collectors/guestkernel"
	"github.com/glassbox/glassbox/hostagent/internal/gateway"
	"github.com/glassbox/glassbox/hostagent/internal/machine"
	"github.com/glassbox/glassbox/internal/netpolicy"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// ErrPolicy is a refusal by policy.
var ErrPolicy = errors.New("denied by policy")

// isolations are in order of strength.
var isolations = []string{"", machine.Emulated, machine.KVM}

func strength(isolation string) int { return slices.Index(isolations, strings.ToLower(isolation)) }

// CheckPolicy says why a policy cannot be applied.
func CheckPolicy(policy *glassboxv1.Policy) error {
	if strength(policy.GetMinIsolation()) < 0 {
		return fmt.Errorf("min_isolation is %q; it must be %s or %s", policy.GetMinIsolation(), machine.Emulated, machine.KVM)
	}
	for field, names := range map[string][]string{
		"files.writable": policy.GetFiles().GetWritable(), "files.exportable": policy.GetFiles().GetExportable(), "evidence.keep": policy.GetEvidence().GetKeep(),
	} {
		for _, name := range names {
			if _, err := cleanPath(name); err != nil {
				return fmt.Errorf("%s: %w", field, err)
			}
		}
	}
	if err := netpolicy.Check(policy); err != nil {
		return err
	}
	if _, err := gateway.NewWorld(policy.GetGateway()); err != nil {
		return err
	}
	return guestkernel.CheckPolicy(policy)
}

// Admit says why this host would not start a session under a policy.
func (h *Host) Admit(policy *glassboxv1.Policy) error {
	if err := CheckPolicy(policy); err != nil {
		return err
	}
	if strength(h.driver.Isolation()) < strength(policy.GetMinIsolation()) {
		return fmt.Errorf("%w: min_isolation is %s, and this runtime is %s; `glassbox doctor` says why",
			ErrPolicy, policy.GetMinIsolation(), h.driver.Isolation())
	}
	if policy.GetEvidence().GetRequireHostKernel() {
		if _, err := h.kernel(); err != nil {
			return fmt.Errorf("%w: evidence.require_host_kernel is set, and %w", ErrPolicy, err)
		}
	}
	return nil
}

// spelledOut adds what is built in, so that the record needs no manual, and
// leaves out the proxy's credentials.
func spelledOut(policy *glassboxv1.Policy) *glassboxv1.Policy {
	whole := &glassboxv1.Policy{Reads: &glassboxv1.ReadPolicy{Sensitive: guestkernel.DefaultSensitivePaths()}}
	proto.Merge(whole, policy)
	if around, _ := netpolicy.ReadSurroundings(policy.GetGateway()); around.Proxy != nil {
		around.Proxy.User = nil
		whole.Gateway.Proxy = around.Proxy.String()
	}
	return whole
}
