package engine

import (
	"context"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
)

// fromCache answers the call without waiting, if it can, and starts a refresh if one is due.
func (c *call[R]) fromCache(ctx context.Context) (rows R, ok bool) {
	switch {
	case c.unsettled.covers(c.tags):
		c.notBefore, c.keptAside = c.clock.Tick(), true
		return rows, false
	case len(c.tags) > 0 && c.fleet != nil && !c.fleet.Current():
		// Another process may have forgotten one of the tags unheard, so nothing older than the promise will do.
		c.notBefore, c.keptAside = max(c.notBefore, c.clock.Instant(time.Now().Add(-maxUnheard))), true
		return rows, false
	}
	kept, now := c.lookUp(StaleWhileRevalidate)
	if kept == nil {
		return rows, false
	}
	if rows = c.openKept(ctx, kept, now); c.event.Outcome == OutcomeStale && kept.RefreshDue(now) {
		c.refresh(ctx, kept)
	}
	return rows, true
}

// fallBack answers a call that found the database unavailable, if StaleIfError lets it.
func (c *call[R]) fallBack(ctx context.Context) (rows R, ok bool) {
	if c.fresh.windows[StaleIfError] == 0 || ctx.Err() != nil {
		return rows, false
	}
	c.lookUpForgets() // there may have been a Forget during the wait
	kept, now := c.lookUp(StaleIfError)
	if kept == nil {
		return rows, false
	}
	return c.openKept(ctx, kept, now), true
}

// lookUp returns the call's kept result if that is within MaxAge or the given stale window.
func (c *call[R]) lookUp(stale Window) (_ *cache.Entry[Result[R]], now time.Duration) {
	limit := c.fresh.until(stale)
	if limit == 0 {
		return nil, 0
	}
	now = c.clock.Elapsed()
	kept := c.cache.Get(c.key, c.names, c.forgotten, now)
	if kept == nil {
		return nil, 0
	}
	// The result may have arrived after now was read. That must not pass for being within a MaxAge of zero.
	if now = max(now, kept.Arrived); now-kept.Arrived >= limit {
		return nil, 0
	}
	return kept, now
}

func (c *call[R]) openKept(ctx context.Context, kept *cache.Entry[Result[R]], now time.Duration) R {
	if c.event.Outcome = OutcomeStale; now-kept.Arrived < c.fresh.windows[MaxAge] {
		c.event.Outcome = OutcomeCached
	}
	return open(ctx, kept.Value)
}

func open[R any](ctx context.Context, res Result[R]) R {
	res.Share(1)
	return res.Open(ctx)
}

// keep stores a complete outcome, for a time that counts from its arrival.
func (e *Engine[R]) keep(key flight.Key, names []cache.Name, out *flight.Outcome[product[R]], keepFor time.Duration) {
	p := &out.Value
	if keepFor < time.Millisecond {
		e.Warnings.Once("a result is cached for less than a millisecond", "fix", "give the age a unit, as in MaxAge(60*time.Second)")
	}
	if until := clock.Add(max(p.arrived, 0), keepFor) + min(p.arrived, 0); until > e.clock.Elapsed() {
		fits := e.cache.Put(key, &cache.Entry[Result[R]]{
			Value: p.result, Size: p.result.Size(), SentAt: out.SentAt, Arrived: p.arrived, Until: until,
			Names: names, Remote: p.remote,
		})
		if !fits {
			e.Warnings.Once("a result is not cached, because it is larger than Config.MaxCacheBytes", "fix", "raise that limit")
		}
	}
}

// keepIfNeeded stores an outcome that its execution could not store for this call: the call came late with a longer
// window, or the key has changed because the driver read a context value for the first time.
func (c *call[R]) keepIfNeeded(ctx context.Context, out *flight.Outcome[product[R]]) {
	p, keepFor := &out.Value, c.fresh.keepFor()
	if keepFor <= p.keptFor || !p.findings.Listed() {
		return
	}
	if p.findings.Matter() {
		event := c.event
		keyed := c.findKey(ctx)
		if c.event = event; !keyed {
			return
		}
	}
	c.keep(c.key, namesOf(c.Text, &c.scope, c.Args, c.tags), out, keepFor)
}
