//go:build linux

package privacy

import (
	"connectrpc.com/connect"

	"github.com/glassbox/glassbox/api/internal/problem"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

var (
	legalHold      = problem.Kind{Reason: "legal_hold", Code: connect.CodeFailedPrecondition, Fault: glassboxv1.Fault_FAULT_CALLER}
	sessionRunning = problem.Kind{Reason: "session_running", Code: connect.CodeFailedPrecondition, Fault: glassboxv1.Fault_FAULT_CALLER}
)
