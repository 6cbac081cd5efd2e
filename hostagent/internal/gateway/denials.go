//go:build linux

package gateway

import (
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/internal/mask"
	"github.com/glassbox/glassbox/internal/netpolicy"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	// ownName is where the workload can read its denials.
	ownName = "glassbox.internal"

	denialsPerCommand = 16
	recentDenials     = 64
)

// denials keeps refusals for those who want to know why.
type denials struct {
	mask func() *mask.Set

	mu     sync.Mutex
	recent []*glassboxv1.Denial
	// byCommand has only the commands that are followed: a guest must not make it grow.
	byCommand map[uint32][]*glassboxv1.Denial
}

func (d *denials) add(owner *glassboxv1.Process, target string, verdict netpolicy.Verdict) {
	target, message := text(d.mask().String(target)), text(d.mask().String(verdict.Message))
	count := func(list []*glassboxv1.Denial) []*glassboxv1.Denial {
		at := slices.IndexFunc(list, func(known *glassboxv1.Denial) bool {
			return known.GetTarget() == target && known.GetMessage() == message
		})
		if at < 0 {
			return append(list, &glassboxv1.Denial{Target: target, Rule: verdict.Rule, Message: message, Count: 1})
		}
		list[at].Count++
		return list
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.recent = count(d.recent)
	d.recent = d.recent[max(0, len(d.recent)-recentDenials):]
	if list, followed := d.byCommand[owner.GetCommand()]; followed {
		list = count(list)
		d.byCommand[owner.GetCommand()] = list[:min(len(list), denialsPerCommand)]
	}
}

func (d *denials) follow(command uint32) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byCommand == nil {
		d.byCommand = map[uint32][]*glassboxv1.Denial{}
	}
	d.byCommand[command] = nil
}

func (d *denials) take(command uint32) []*glassboxv1.Denial {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer delete(d.byCommand, command)
	return d.byCommand[command]
}

// ServeHTTP is the page at ownName.
func (d *denials) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	var page []byte
	d.mu.Lock()
	for _, denial := range d.recent {
		page = fmt.Appendf(page, "%s: %s (%s)\n", escape.Line(denial.GetTarget()), escape.Line(denial.GetMessage()), denial.GetRule())
	}
	d.mu.Unlock()
	if page == nil {
		page = []byte("nothing has been refused\n")
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = w.Write(page)
}
