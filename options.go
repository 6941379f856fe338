package sqlcollapse

import (
	"context"
	"time"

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

// An Option says how old an answer may be. With none, a call sees the writes made through its sql.DB.
// Where options disagree, the stricter level and the shorter duration win. With [Config].Changes, a cached result
// answers if the change stream has shown it unchanged for as long as the level asks.
type Option struct{ f engine.Freshness }

// Strict accepts only a query that was sent after the call began, so the answer is never older than the bare
// driver's would be, whoever wrote.
func Strict() Option { return Option{engine.Strict()} }

// OwnWrites accepts only a query that was sent after the last write through its sql.DB. It is what a call with no option
// gets outside a transaction. Name it in a transaction, where the default is [Strict], or to override [Config].Defaults.
func OwnWrites() Option { return Option{engine.OwnWrites()} }

// Relaxed accepts any in-flight query, even one sent before the caller's own write.
func Relaxed() Option { return Option{engine.Relaxed()} }

// MaxAge caches a successful result, and accepts a cached one for d after it arrived. It implies [Relaxed]:
// only a write that has one of the read's tags evicts it. See [WithTags].
func MaxAge(d time.Duration) Option { return Option{engine.Within(engine.MaxAge, d)} }

// StaleWhileRevalidate accepts a cached result for d after its [MaxAge] has ended, while one query refreshes
// it in the background. It implies [Relaxed].
func StaleWhileRevalidate(d time.Duration) Option {
	return Option{engine.Within(engine.StaleWhileRevalidate, d)}
}

// StaleIfError accepts a cached result for d after its [MaxAge] has ended, if the database is unavailable.
// It implies [Relaxed].
func StaleIfError(d time.Duration) Option { return Option{engine.Within(engine.StaleIfError, d)} }

// Local keeps a read's results out of the fleet, for a query that is cheaper than two round trips to that. Forgetting
// still reaches it. It says nothing about age, so [Config].Defaults apply if it is the only option.
func Local() Option { return Option{engine.Local()} }

func freshnessOf(opts []Option) (f engine.Freshness) {
	for i := range opts {
		f.Tighten(&opts[i].f)
	}
	return f
}
