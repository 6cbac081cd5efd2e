// Package caller carries who is asking along with a request's context.
package caller

import (
	"context"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

type key struct{}

// With names the caller, who is then recorded with all that ctx is used for.
func With(ctx context.Context, who *glassboxv1.Caller) context.Context {
	return context.WithValue(ctx, key{}, who)
}

// Of returns the caller, or nil.
func Of(ctx context.Context) *glassboxv1.Caller {
	who, _ := ctx.Value(key{}).(*glassboxv1.Caller)
	return who
}
