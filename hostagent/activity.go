//go:build linux

package hostagent

import (
	"sync"
	"sync/atomic"
	"time"
)

// activity is a WaitGroup that can say whether, and since when, it is empty.
type activity struct {
	group sync.WaitGroup
	count atomic.Int32
	// last is when the latest piece of work ended.
	last atomic.Pointer[time.Time]
}

func (a *activity) Add(count int32) {
	a.count.Add(count)
	a.group.Add(int(count))
}

func (a *activity) Done() {
	a.last.Store(new(time.Now()))
	a.Add(-1)
}

func (a *activity) Wait() { a.group.Wait() }

// busy also counts a download whose last file is still on its way from the host.
func (s *Session) busy() bool { return s.work.count.Load() > 0 || len(s.downloads) > 0 }

// LastUsed is when a caller's command, transfer or connection last ended: now,
// if one is under way, and the zero time if there has been none.
func (s *Session) LastUsed() time.Time {
	if s.busy() {
		return time.Now()
	}
	if last := s.work.last.Load(); last != nil {
		return *last
	}
	return time.Time{}
}
