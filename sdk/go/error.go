package glassbox

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"connectrpc.com/connect"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// ReasonUnreachable is the one reason that no server gives: no
// answer came, or only part of one. The call may have been carried out.
const ReasonUnreachable = "server_unreachable"

// Error is a failed call. It wraps a [*connect.Error].
type Error struct {
	// Reason is a stable code, such as "host_at_capacity". It is empty where
	// the answer was not a Glassbox server's.
	Reason string
	Fault  glassboxv1.Fault
	// RetryDelay, if not zero, is when the same call is worth trying again.
	RetryDelay time.Duration
	// Message may hold words of the guest, so escape it before showing it.
	Message string

	cause error
}

func (e *Error) Error() string {
	if e.Reason == "" {
		return e.Message
	}
	return e.Message + " (" + e.Reason + ")"
}

func (e *Error) Unwrap() error { return e.cause }

// Reason returns the reason of the [*Error] in err, or "" if there is none.
func Reason(err error) string {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Reason
	}
	return ""
}

// explain turns the error of a call to the server at address into an *Error.
func explain(ctx context.Context, address string, err error) error {
	failure, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return err
	}
	e := &Error{Message: failure.Message(), cause: err}
	for _, detail := range failure.Details() {
		value, _ := detail.Value() // One of another type is not for us.
		if info, ok := value.(*glassboxv1.ErrorInfo); ok {
			e.Reason, e.Fault, e.RetryDelay = info.GetReason(), info.GetFault(), info.GetRetryDelay().AsDuration()
			return e
		}
	}
	switch code := failure.Code(); {
	case ctx.Err() != nil:
		e.Reason, e.Fault, e.cause = "canceled", glassboxv1.Fault_FAULT_CALLER, errors.Join(err, ctx.Err())
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			e.Reason = "deadline_exceeded"
		}
	case connect.IsWireError(err), code == connect.CodeResourceExhausted:
	case code == connect.CodeInternal && strings.HasPrefix(e.Message, "marshal"):
		e.Reason, e.Fault = "invalid_request", glassboxv1.Fault_FAULT_CALLER
		e.Message = "cannot send the request, in which all text must be UTF-8: " + e.Message
	case code == connect.CodeUnimplemented, code == connect.CodeUnauthenticated, code == connect.CodePermissionDenied, code == connect.CodeUnknown:
		e.Message = fmt.Sprintf("%s does not answer as a Glassbox server: %s", address, e.Message)
	default:
		if request, ok := errors.AsType[*url.Error](err); ok {
			e.Message = request.Err.Error()
		}
		e.Reason, e.Fault = ReasonUnreachable, glassboxv1.Fault_FAULT_PLATFORM
		e.Message = fmt.Sprintf("no answer from %s: %s", address, e.Message)
	}
	return e
}
