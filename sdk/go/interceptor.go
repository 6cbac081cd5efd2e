package glassbox

import (
	"context"
	"errors"
	"io"

	"connectrpc.com/connect"
)

// interceptor gives every call its key and its typed error.
type interceptor struct {
	address, key string
	attempts     int
}

func (i interceptor) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		request.Header().Set("Authorization", "Bearer "+i.key)
		for retries := (retrier{attempts: i.attempts}); ; {
			response, err := next(ctx, request)
			// Without an answer, the call may have been carried out.
			if err = explain(ctx, i.address, err); err == nil || Reason(err) == ReasonUnreachable {
				return response, err
			}
			if err := retries.wait(ctx, err); err != nil {
				return nil, err
			}
		}
	}
}

func (i interceptor) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return func(ctx context.Context, spec connect.Spec) connect.StreamingClientConn {
		conn := next(ctx, spec)
		conn.RequestHeader().Set("Authorization", "Bearer "+i.key)
		return explainedStream{conn, func(err error) error {
			// This is how connect says that a stream has ended.
			if errors.Is(err, io.EOF) && connect.CodeOf(err) == connect.CodeUnknown {
				return err
			}
			err = explain(ctx, i.address, err)
			// So a connection that closed before any answer must not look like it.
			if failure, ok := errors.AsType[*Error](err); ok && errors.Is(err, io.EOF) {
				failure.cause = connect.NewError(connect.CodeUnavailable, io.ErrUnexpectedEOF)
			}
			return err
		}}
	}
}

func (interceptor) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return next
}

type explainedStream struct {
	connect.StreamingClientConn
	explain func(error) error
}

func (s explainedStream) Send(message any) error {
	return s.explain(s.StreamingClientConn.Send(message))
}

func (s explainedStream) Receive(message any) error {
	return s.explain(s.StreamingClientConn.Receive(message))
}
