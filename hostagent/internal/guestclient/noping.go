package guestclient

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
)

// noPings refuses yamux's ping frames. An honest guest sends none, and yamux
// would answer each from a goroutine of its own, without bound.
type noPings struct {
	net.Conn
	// header is what is unread of the current frame's header, and body of its data.
	header []byte
	body   uint32
}

func (c *noPings) Read(into []byte) (int, error) {
	const headerBytes, typeData, typePing = 12, 0, 2
	if len(c.header) == 0 && c.body == 0 {
		header := make([]byte, headerBytes)
		if _, err := io.ReadFull(c.Conn, header); err != nil {
			return 0, err
		}
		switch header[1] {
		case typePing:
			return 0, fmt.Errorf("%w: a ping", ErrGarbage)
		case typeData:
			c.body = binary.BigEndian.Uint32(header[8:])
		}
		c.header = header
	}
	if len(c.header) > 0 {
		count := copy(into, c.header)
		c.header = c.header[count:]
		return count, nil
	}
	count, err := c.Conn.Read(into[:min(uint32(len(into)), c.body)])
	c.body -= uint32(count)
	return count, err
}
