package receiver

import (
	"io"
	"net"
	"testing"
	"time"
)

// Over a real network, the end of the stream comes well before the reset.
func TestBytesSentAfterThePeerClosedAreNeverAcknowledged(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	peer, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	_ = peer.Close()
	if _, err := io.Copy(io.Discard, conn); err != nil {
		t.Fatal(err)
	}
	if _, err := conn.Write([]byte("too late")); err != nil {
		t.Fatal(err)
	}
	for ; ; time.Sleep(time.Millisecond) {
		if left, err := unacknowledged(conn.(*net.TCPConn)); err != nil {
			return
		} else if left == 0 {
			t.Fatal("they count as read")
		}
	}
}
