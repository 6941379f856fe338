package sqlcollapse

import (
	"context"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

// Allow marks the reads made under the returned context as ones that may be shared. Statements that might
// write still run alone, so it is safe on a whole request. Its options replace those of an outer Allow.
func Allow(ctx context.Context, opts ...Option) context.Context {
	return engine.Allow(ctx, freshnessOf(opts))
}

// Bypass makes every call under the returned context run alone, whatever marks it has or gets.
func Bypass(ctx context.Context) context.Context { return engine.Bypass(ctx) }

// WithScope adds parts to the scope that ctx has. Calls share only within one scope. It stands for whatever
// decides their rows and cannot be compared, such as a user that a hook finds behind a pointer in the context.
// [Connector.ForgetScope] goes by it too.
func WithScope(ctx context.Context, parts ...string) context.Context {
	return engine.WithScope(ctx, parts)
}

// WithTags adds tags to those that ctx has. A write under the returned context forgets them once it has committed,
// and a read accepts only a result that was sent after any of them was last forgotten. It does not mark a read.
// The tags that a transaction begins with hold for all its statements. ASCII letter case does not count.
// A call may have 1,024 tags of 1,024 bytes; beyond that a read runs alone, and a write forgets everything.
func WithTags(ctx context.Context, tags ...string) context.Context { return engine.WithTags(ctx, tags) }
