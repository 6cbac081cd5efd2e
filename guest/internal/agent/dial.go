//go:build linux

package agent

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/glassbox/glassbox/internal/guestwire"
	guestv1 "github.com/glassbox/glassbox/proto/glassbox/guest/v1"
)

// dial carries a connection to a server of the workload until the host leaves.
// Closing stream tells the host that nothing more can pass either way.
func dial(conn *guestwire.Conn, stream io.Closer, port uint16) error {
	server, err := connect(port)
	if err != nil {
		return conn.Send(status(err))
	}
	var answering sync.WaitGroup
	defer answering.Wait()
	defer server.Close()
	if err := conn.Send(status(nil)); err != nil {
		return err
	}
	fed := make(chan struct{})
	endFeeding := sync.OnceFunc(func() { close(fed) })
	defer endFeeding()
	answering.Go(func() {
		defer stream.Close()
		if _, err := io.Copy(answers{conn}, server); err == nil && conn.Send(&guestv1.ExecInput{End: true}) == nil {
			<-fed
		}
	})
	// What the server no longer takes is dropped, so that its answer still gets out.
	for {
		var input guestv1.ExecInput
		if err := conn.Receive(&input); err != nil {
			return err
		}
		if input.GetEnd() {
			_ = server.CloseWrite() // it may have gone already
			endFeeding()
		} else if _, err := server.Write(input.GetData()); err != nil {
			endFeeding()
		}
	}
}

// connect also tries IPv6, which is all that some servers make of "localhost".
func connect(port uint16) (*net.TCPConn, error) {
	// Only a server whose backlog is full keeps it waiting.
	dialer := net.Dialer{Timeout: 20 * time.Second, KeepAlive: -1}
	to := func(address netip.Addr) (*net.TCPConn, error) {
		return dialer.DialTCP(context.Background(), "tcp", netip.AddrPort{}, netip.AddrPortFrom(address, port))
	}
	server, err := to(netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	if errors.Is(err, syscall.ECONNREFUSED) {
		if server, err := to(netip.IPv6Loopback()); err == nil {
			return server, nil
		}
	}
	return server, err
}

type answers struct{ conn *guestwire.Conn }

func (a answers) Write(data []byte) (int, error) {
	return len(data), a.conn.Send(&guestv1.ExecInput{Data: data})
}
