package sqlcollapse

import (
	"context"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

// Allow marks the reads that are made with the returned context, so that they may be shared. It is safe to use on a
// whole request, because statements that might write still run alone. Calling Allow again replaces the options.
func Allow(ctx context.Context, opts ...Option) context.Context {
	return engine.Allow(ctx, freshnessOf(opts))
}

// Bypass makes every call with the returned context run alone, even if it is marked.
func Bypass(ctx context.Context) context.Context { return engine.Bypass(ctx) }

// WithScope adds parts to the scope of ctx. A scope says who a call is for, and calls with different scopes never share.
//
// Use it when the tenant cannot be seen otherwise, as when a hook finds it behind a pointer in the context. The scope
// must then include everything that decides the rows. See also [Connector.ForgetScope].
func WithScope(ctx context.Context, parts ...string) context.Context {
	return engine.WithScope(ctx, parts)
}

// WithTags adds tags to ctx. When a write commits, it evicts the cached reads that have one of its tags. WithTags does
// not mark or cache a read: use [MaxAge] for that.
//
// If you begin a transaction with the returned context, all its statements have the tags. ASCII letter case is ignored.
//
// A call may have 1,024 tags, each of up to 1,024 bytes. Beyond that, a read runs alone and a write empties the cache.
func WithTags(ctx context.Context, tags ...string) context.Context { return engine.WithTags(ctx, tags) }

// An Option says how old an answer may be. If options disagree, the stricter level and the shorter duration win.
type Option struct{ f engine.Freshness }

// Strict makes a read see every write that committed before the call began, whoever made it. It is the default in a
// transaction. With [Config].Changes, a cache hit then waits for one small round trip.
func Strict() Option { return Option{engine.Strict()} }

// OwnWrites makes a read see every earlier write through the same sql.DB. It may miss a very recent write by another
// process. It is the default outside a transaction. Name it in a transaction, or to override [Config].Defaults.
func OwnWrites() Option { return Option{engine.OwnWrites()} }

// Relaxed lets a read join any running query, even one that began before the caller's own write. With [Config].Changes,
// it may miss any write of the last MaxLag.
func Relaxed() Option { return Option{engine.Relaxed()} }

// MaxAge caches a successful result for d, counted from when the database returned it. In that time a write evicts it
// only if the two have a tag in common: see [WithTags]. MaxAge implies [Relaxed].
func MaxAge(d time.Duration) Option { return Option{engine.Within(engine.MaxAge, d)} }

// StaleWhileRevalidate accepts a cached result for d after its [MaxAge] has ended, while one query refreshes
// it in the background. It implies [Relaxed].
func StaleWhileRevalidate(d time.Duration) Option {
	return Option{engine.Within(engine.StaleWhileRevalidate, d)}
}

// StaleIfError accepts a cached result for d after its [MaxAge] has ended, if the database is unavailable.
// It implies [Relaxed].
func StaleIfError(d time.Duration) Option { return Option{engine.Within(engine.StaleIfError, d)} }

// Local keeps a read's result out of the fleet. Use it for a query that is faster than two round trips to Redis. Writes
// in other processes still evict the result. If Local is the only option, [Config].Defaults still apply.
func Local() Option { return Option{engine.Local()} }

func freshnessOf(opts []Option) (f engine.Freshness) {
	for i := range opts {
		f.Tighten(&opts[i].f)
	}
	return f
}
