// Package trail records in a tenant's own stream who changed or read what.
package trail

import (
	"context"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/internal/caller"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Call records a call of procedure by the caller in ctx, and how it failed if
// it did. It returns failure, or why the call could not be recorded: evidence
// is handed out only after this has returned nil.
func Call(ctx context.Context, records *ledger.Ledger, procedure, target string, failure error) error {
	call := &glassboxv1.ApiCall{Method: method(procedure), Target: target}
	outcome := event.Success
	if failure != nil {
		call.Reason, outcome = problem.Reason(failure), event.Failure
	}
	if err := write(ctx, records, event.APICall, outcome, call); failure == nil {
		return err
	}
	return failure
}

// FailedLogin records count failures, the last of them by the caller in ctx.
func FailedLogin(ctx context.Context, records *ledger.Ledger, reason string, count uint64) error {
	return write(ctx, records, event.LoginFailure, event.Denied, &glassboxv1.ApiCall{Reason: reason, Count: count})
}

func method(procedure string) string { return strings.TrimPrefix(procedure, "/glassbox.v1.") }

func write(ctx context.Context, records *ledger.Ledger, kind, outcome string, call *glassboxv1.ApiCall) error {
	who := caller.Of(ctx)
	detail, err := proto.Marshal(&glassboxv1.Detail{Caller: who, Body: &glassboxv1.Detail_ApiCall{ApiCall: call}})
	if err != nil {
		return err
	}
	// A caller who hangs up is still recorded.
	return records.AppendTenant(context.WithoutCancel(ctx), who.GetTenant(), ledger.Entry{
		Kind: kind, Source: event.SourceAPI, Outcome: outcome, Detail: detail,
	})
}
