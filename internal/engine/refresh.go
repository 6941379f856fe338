package engine

import (
	"context"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
)

// maxHookWait is the longest that a call with a stale result waits for the session hooks of its refresh.
const maxHookWait = time.Second

// A refresh is an execution that replaces a stale result, and outlives the call that began it.
type refresh[R any] struct {
	*execution[R]
	stale  *cache.Entry[Result[R]]
	frozen *ctxvalues.Source
}

// refresh starts a flight to replace stale, unless one is running or there is no room for it.
func (c *call[R]) refresh(ctx context.Context, stale *cache.Entry[Result[R]]) {
	if c.oversize.has(&c.key, c.clock) || !c.backend.Spare() {
		return
	}
	var r *refresh[R]
	started := c.flights.Refresh(&c.key, c.need(), func() flight.Work[execResult[R]] {
		r = c.newRefresh(ctx, stale)
		return r
	})
	if started {
		r.awaitHooks(ctx)
	}
}

// awaitHooks keeps the call until the session hooks have read its values, if a copy of those will not do.
func (r *refresh[R]) awaitHooks(ctx context.Context) {
	if r.hooksDone == nil {
		return
	}
	patience := time.NewTimer(maxHookWait)
	defer patience.Stop()
	select {
	case <-r.hooksDone:
	case <-patience.C:
	case <-ctx.Done():
	}
	r.watch.Lend(r.frozen)
}

func (c *call[R]) newRefresh(ctx context.Context, stale *cache.Entry[Result[R]]) *refresh[R] {
	live := c.values(ctx)
	r := &refresh[R]{execution: c.detach(&live), stale: stale}
	r.noWait = true
	r.frozen = c.known.Freeze(&live, func(ctx context.Context) { c.scopeOf(ctx, &noMarks) })
	r.watch.Lend(r.frozen)
	// A copy of a pointer is no copy of the tenant behind it, which may be another's once the call has returned. So
	// the call stays until the session hooks have read it.
	if _, pointers := c.known.AppendSession(nil, live.Session); pointers && !c.Text.Marker.Global {
		r.hooksDone = make(chan struct{})
		r.watch.Lend(&live)
	}
	// A pointer can also be read later, with the statement. Config.Scope shows whether that still has its tenant.
	r.sameTenant = func() bool { return r.scopeOf(r.frozen.Statement, &noMarks).tenant == r.scope.tenant }
	return r
}

// Lend does nothing: a refresh has the values of the call that began it, whoever joins.
func (*refresh[R]) Lend(*ctxvalues.Source) {}

func (r *refresh[R]) Run(ctx context.Context, f *flight.Flight[execResult[R]]) *flight.Outcome[execResult[R]] {
	defer func() {
		r.endHookWait()
		r.stale.Refreshed(r.clock.Elapsed())
	}()
	return r.execution.Run(ctx, f)
}
