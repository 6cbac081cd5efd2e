// Package health words the state of the parts that follow the host log.
package health

import (
	"fmt"
	"time"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// tolerance is how long a seal may wait before its part is behind. On a busy host some always wait.
const tolerance = 30 * time.Second

// Part is what a check is about.
type Part struct{ Group, Name string }

func (p Part) is(state, message string) *glassboxv1.HealthCheck {
	return &glassboxv1.HealthCheck{Group: p.Group, Name: p.Name, State: state, Message: message}
}

// OK is for a part that works.
func (p Part) OK(message string) *glassboxv1.HealthCheck { return p.is("ok", message) }

// Off is for a part that is not configured here.
func (p Part) Off(message string) *glassboxv1.HealthCheck { return p.is("off", message) }

// Failing is for a part that does not work.
func (p Part) Failing(message string) *glassboxv1.HealthCheck { return p.is("failing", message) }

// Progress is for a part that has dealt with the first done of a log's seals.
// sealed gives a seal's time, or zero if that cannot be read.
func (p Part) Progress(verb string, done, size uint64, sealed func(index uint64) time.Time) *glassboxv1.HealthCheck {
	if done >= size {
		return p.OK(fmt.Sprintf("Every seal has been %s.", verb))
	}
	left, oldest := fmt.Sprintf("Seals not yet %s: %d.", verb, size-done), sealed(done)
	switch waited := time.Since(oldest); {
	case oldest.IsZero():
		return p.is("behind", left)
	case waited > tolerance:
		return p.is("behind", fmt.Sprintf("%s The oldest has waited %v.", left, waited.Round(time.Second)))
	}
	return p.OK(left)
}
