package glassbox

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net"
	"time"

	"connectrpc.com/connect"
)

const (
	firstBackoff = 200 * time.Millisecond
	// A stream that stays open for steady was healthy, even if it was silent.
	steady = 10 * time.Second
)

// retrier paces the attempts of one call.
type retrier struct {
	attempts, failures int
	// reached is whether any attempt got as far as the server.
	reached bool
}

// wait returns nil when it is time to try again, and otherwise the final error.
func (r *retrier) wait(ctx context.Context, err error) error {
	failure, ok := errors.AsType[*Error](err)
	if !ok || failure.RetryDelay == 0 && failure.Reason != ReasonUnreachable {
		return err
	}
	// A server that was never there is most likely a wrong address.
	r.reached = r.reached || connected(err)
	if r.failures++; !r.reached || r.failures >= r.attempts {
		return err
	}
	delay := max(failure.RetryDelay, firstBackoff<<min(r.failures-1, 5))
	// Clients that were refused together should not come back together.
	delay += rand.N(delay / 4)
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < delay {
		return err
	}
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return errors.Join(err, ctx.Err())
	}
}

func connected(err error) bool {
	operation, ok := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return !untrusted && (!ok || operation.Op != "dial")
}

// resume passes each message of a stream to use, and opens it again whenever it
// drops. It is for open to start from where use has got to.
func resume[M any](ctx context.Context, attempts int, open func(context.Context) (*connect.ServerStreamForClient[M], error), use func(*M) error) error {
	for retries := (retrier{attempts: attempts}); ; {
		began, refused := time.Now(), false
		err := receive(ctx, open, func(message *M) error {
			retries.failures, retries.reached = 0, true
			err := use(message)
			refused = err != nil
			return err
		})
		if err == nil || refused {
			return err
		}
		if connected(err) && time.Since(began) > steady {
			retries.failures = 0
		}
		if err := retries.wait(ctx, err); err != nil {
			return err
		}
	}
}

// receive passes each message of a stream to use.
func receive[M any](ctx context.Context, open func(context.Context) (*connect.ServerStreamForClient[M], error), use func(*M) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := open(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	for stream.Receive() {
		if err := use(stream.Msg()); err != nil {
			cancel()
			return err
		}
	}
	return stream.Err()
}
