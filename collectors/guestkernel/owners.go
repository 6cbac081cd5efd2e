package guestkernel

import (
	"cmp"
	"context"
	"encoding/binary"
	"net/netip"
	"sync"

	"github.com/glassbox/glassbox/collectors/guestkernel/internal/decode"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// owners remembers the processes behind the latest sockets.
type owners struct {
	mu           sync.Mutex
	newer, older map[uint64]*glassboxv1.Process
	forgot       bool
}

// ownersKept is far more sockets than a guest opens while one of them is looked up.
const ownersKept = 16384

func (o *owners) add(flow *decode.Flow) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.newer == nil || len(o.newer) >= ownersKept {
		o.forgot, o.older, o.newer = o.older != nil, o.newer, map[uint64]*glassboxv1.Process{}
	}
	o.newer[flow.Key] = flow.Process
}

// Owner returns the process that sent a packet which the host has just seen,
// or nil if the guest does not say. For a datagram, remote is the zero value.
// sure means that the guest has had its say, and that none of it is forgotten.
func (c *Collector) Owner(ctx context.Context, localPort uint16, remote netip.AddrPort) (_ *glassboxv1.Process, sure bool) {
	// Ports are used again, so what is already known may be about another socket.
	// Once the sensor has stopped, that is all there is.
	heard := c.Flush(ctx) == nil
	address := remote.Addr().As16()
	key := uint64(binary.BigEndian.Uint32(address[12:]))<<32 | uint64(remote.Port())<<16 | uint64(localPort)
	c.owners.mu.Lock()
	defer c.owners.mu.Unlock()
	return cmp.Or(c.owners.newer[key], c.owners.older[key]), heard && !c.owners.forgot
}
