//go:build linux

package agent

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// children starts processes and reaps them, along with every orphan of the
// PID namespace. One waiter for all is why os/exec cannot be used here.
type children struct {
	exits chan os.Signal

	mu      sync.Mutex
	waiting map[int]chan<- syscall.WaitStatus
}

func newChildren() *children {
	c := &children{exits: make(chan os.Signal, 1), waiting: map[int]chan<- syscall.WaitStatus{}}
	signal.Notify(c.exits, syscall.SIGCHLD)
	return c
}

func (c *children) start(path string, argv []string, attr *syscall.ProcAttr) (int, <-chan syscall.WaitStatus, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pid, err := syscall.ForkExec(path, argv, attr)
	if err != nil {
		return 0, nil, err
	}
	exited := make(chan syscall.WaitStatus, 1)
	c.waiting[pid] = exited
	return pid, exited, nil
}

func (c *children) reap() {
	for range c.exits {
		for c.reapOne() {
		}
	}
}

func (c *children) reapOne() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	var status syscall.WaitStatus
	pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
	if exited, ok := c.waiting[pid]; ok {
		delete(c.waiting, pid)
		exited <- status
	}
	return pid > 0
}
