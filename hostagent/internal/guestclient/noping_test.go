package guestclient

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
)

func TestAPingIsGarbageButDataThatLooksLikeOneIsNot(t *testing.T) {
	ping := []byte{0, 2, 0, 1, 0, 0, 0, 0, 0, 0, 0, 7}
	data := slices.Concat([]byte{0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 12}, ping)
	window := []byte{0, 1, 0, 0, 0, 0, 0, 1, 0, 1, 0, 0}
	host, guest := net.Pipe()
	defer host.Close()
	go func() { _, _ = guest.Write(slices.Concat(data, window, ping)); guest.Close() }()
	passed, err := io.ReadAll(&noPings{Conn: host})
	if !bytes.Equal(passed, slices.Concat(data, window)) || !errors.Is(err, ErrGarbage) {
		t.Errorf("passed %v, then %v", passed, err)
	}
}
