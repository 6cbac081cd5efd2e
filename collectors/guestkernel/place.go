package guestkernel

import (
	"fmt"
	"maps"

	"github.com/glassbox/glassbox/collectors/guestkernel/internal/wire"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Version is that of the protocol with the sensor.
const Version = wire.Version

// Place is how far a collector had got with a guest. It is stored as JSON.
type Place struct {
	// Position is where the records that were passed to the sink end.
	Position uint64 `json:"position"`
	Records  uint64 `json:"records"`
	Refused  uint64 `json:"refused"`
	// Owners has the id, PID, user and command behind each socket.
	Owners       map[uint64][4]uint64 `json:"owners"`
	OwnersForgot bool                 `json:"owners_forgot"`
}

// Place is for after Run has returned.
func (c *Collector) Place() Place {
	c.mu.Lock()
	defer c.mu.Unlock()
	place := Place{
		Position: max(c.received, c.delivered), Records: c.records, Refused: c.refused,
		Owners: map[uint64][4]uint64{}, OwnersForgot: c.owners.forgot,
	}
	owners := map[uint64]*glassboxv1.Process{}
	maps.Copy(owners, c.owners.older)
	maps.Copy(owners, c.owners.newer)
	for key, p := range owners {
		place.Owners[key] = [4]uint64{p.GetId(), uint64(p.GetPid()), uint64(p.GetUid()), uint64(p.GetCommand())}
	}
	return place
}

// Continue makes a collector that has not run yet go on from another's place,
// passing over the records that the guest sends again.
func (c *Collector) Continue(from Place) error {
	if c.received > from.Position {
		return fmt.Errorf("%w: it goes on from position %d, and the record ends at %d", ErrLost, c.received, from.Position)
	}
	c.delivered, c.records, c.refused = from.Position, from.Records, from.Refused
	c.owners.newer, c.owners.forgot = map[uint64]*glassboxv1.Process{}, from.OwnersForgot
	for key, p := range from.Owners {
		c.owners.newer[key] = &glassboxv1.Process{Id: p[0], Pid: uint32(p[1]), Uid: uint32(p[2]), Command: uint32(p[3])}
	}
	return nil
}

// fresh returns the part of a frame that no earlier collector has delivered.
func (c *Collector) fresh(frame wire.Frame) []byte {
	return frame.Payload[min(c.delivered-min(c.delivered, frame.Value), uint64(len(frame.Payload))):]
}
