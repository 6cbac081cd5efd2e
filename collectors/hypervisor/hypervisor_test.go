package hypervisor

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// steadyVM spends fixed shares of its life running and throttled.
type steadyVM struct {
	born            time.Time
	busy, throttled float64
	ending          Ending
	done            chan struct{}
}

func (*steadyVM) Describe() *glassboxv1.VmStart { return &glassboxv1.VmStart{} }
func (v *steadyVM) Done() <-chan struct{}       { return v.done }
func (v *steadyVM) Ending() Ending              { return v.ending }

func (v *steadyVM) Usage() (*glassboxv1.ResourceUse, time.Duration) {
	age := float64(time.Since(v.born))
	return &glassboxv1.ResourceUse{CpuTime: durationpb.New(time.Duration(age * v.busy))}, time.Duration(age * v.throttled)
}

func watch(t *testing.T, vm steadyVM, life time.Duration) (seen []event.Observation) {
	synctest.Test(t, func(*testing.T) {
		vm.born, vm.done = time.Now(), make(chan struct{})
		time.AfterFunc(life, func() { close(vm.done) })
		Watch(&vm, func(o event.Observation) { seen = append(seen, o) })
	})
	return seen
}

func TestIdleVMReportsOnlyItsStartAndEnding(t *testing.T) {
	for _, c := range []struct {
		ending Ending
		want   []string
	}{
		{Ending{Requested: true, Signal: 9}, []string{"vm.start success 0", "vm.exit success 0"}},
		{Ending{Signal: 9}, []string{"vm.start success 0", "vm.exit failure 9"}},
		{Ending{Panicked: true, Console: []byte("oops")}, []string{"vm.start success 0", "vm.panic failure 0oops", "vm.exit failure 0"}},
	} {
		var got []string
		for _, o := range watch(t, steadyVM{busy: 0.005, ending: c.ending}, time.Minute) {
			got = append(got, fmt.Sprintf("%s %s %d%s", o.Kind, o.Outcome, o.Detail.GetVmExit().GetSignal(), o.Detail.GetVmPanic().GetConsoleTail()))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%+v gave %q, want %q", c.ending, got, c.want)
		}
	}
}

func TestThrottlingIsFoldedAndAddsUp(t *testing.T) {
	const life = time.Minute + time.Second/2
	counts, throttled := map[string]int{}, time.Duration(0)
	for _, o := range watch(t, steadyVM{busy: 0.5, throttled: 0.5}, life) {
		counts[o.Kind]++
		throttled += o.Detail.GetLimit().GetThrottled().AsDuration()
	}
	if counts[event.Limit] != 7 || counts[event.VMUsage] != 6 || throttled != life/2 {
		t.Errorf("events %v, throttled for %v", counts, throttled)
	}
}
