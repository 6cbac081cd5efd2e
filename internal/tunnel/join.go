package tunnel

import (
	"io"
	"sync"
)

// Stream is a connection whose halves close one by one.
type Stream interface {
	io.ReadWriter
	CloseWrite() error
}

// waiter is a Stream that can tell when its other end goes, even after io.EOF.
type waiter interface{ Wait() error }

// Join copies each stream to the other, until both have ended or one fails. It
// then calls hangUp, with the failure if any, which must close them both.
func Join(a, b Stream, hangUp func(error)) {
	results := make(chan error, 4)
	carry := func(to, from Stream) {
		// The wrappers hide ReadFrom and WriteTo, which reword the other side's errors.
		_, err := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
		if err == nil {
			err = to.CloseWrite()
		}
		results <- err
		if gone, ok := from.(waiter); ok && err == nil {
			results <- gone.Wait()
		}
	}
	var carrying sync.WaitGroup
	defer carrying.Wait()
	carrying.Go(func() { carry(a, b) })
	carrying.Go(func() { carry(b, a) })
	err := <-results
	if err == nil {
		err = <-results
	}
	hangUp(err)
}
