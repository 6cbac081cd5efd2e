//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/glassbox/glassbox/hostagent/internal/link"
)

// forward is the gateway's TCP stack with nothing on top: no policy, limit or record.
func forward(ctx context.Context, frames net.Conn) (stop func()) {
	var serving sync.WaitGroup
	serving.Go(func() {
		_ = link.Serve(frames, link.Handlers{ // it ends only when the VM does
			Connection: func(attempt *link.Attempt) { copyBothWays(ctx, attempt) },
			Datagram:   (*link.Datagram).Refuse,
		}, func() {})
	})
	return func() {
		frames.Close()
		serving.Wait()
	}
}

func copyBothWays(ctx context.Context, attempt *link.Attempt) {
	server, err := new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", attempt.To.Port()))
	if err != nil {
		return
	}
	guest, err := attempt.Accept()
	if err != nil {
		server.Close()
		return
	}
	defer guest.Close()
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		_, _ = io.Copy(server, guest) // the guest's command fails if this does
		server.Close()
	})
	_, _ = io.CopyBuffer(struct{ io.Writer }{guest}, struct{ io.Reader }{server}, make([]byte, 128<<10))
	_ = guest.CloseWrite()
}
