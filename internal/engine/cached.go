package engine

import (
	"context"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/match"
)

// fromCache answers the call with a cached result, if it can, and starts a refresh if one is due.
func (c *call[R]) fromCache(ctx context.Context) (rows R, ok bool) {
	if c.skipsCache || c.fresh.skipCache || c.changes == nil && c.fresh.acceptsFor() == 0 {
		return rows, false
	}
	entry, now := c.lookUp(c.anyLevel)
	standing := c.standingOf(entry, now)
	if standing != match.Unchanged && standing != match.Refused {
		c.askForStream(ctx, entry, standing)
		// A newer result may have taken its place meanwhile. Running the query would replace that under the next callers.
		entry, now = c.lookUp(c.anyLevel)
		standing = c.standingOf(entry, now)
	}
	if standing == match.Unchanged || standing == match.ServerDue {
		c.checkSomeHits(ctx, entry, entry.Depends)
		return c.openUnchanged(ctx, entry), true
	}
	if entry == nil || now-entry.Arrived >= c.fresh.acceptsFor() {
		return rows, false
	}
	c.checkSomeHits(ctx, entry, nil)
	rows = c.openCached(ctx, entry, now)
	if c.result.Outcome == OutcomeStale && entry.RefreshDue(now) {
		c.refresh(ctx, entry)
	}
	return rows, true
}

// fallBack answers a call that found the database unavailable, if StaleIfError lets it. It takes no result that was
// forgotten, but does take one that an Invalidator only doubts: the outage may have cut off the fleet as well.
func (c *call[R]) fallBack(ctx context.Context) (rows R, ok bool) {
	if c.fresh.windows[StaleIfError] == 0 || ctx.Err() != nil {
		return rows, false
	}
	if c.fleet != nil && c.fleet.Divided() { // here evictions are known to be lost
		return rows, false
	}
	entry, now := c.lookUp(c.ownInstant())
	if entry == nil {
		return rows, false
	}
	// A result that the change stream vouches for is not read again, so it can be old and yet lately right.
	lastRight := max(clock.At(entry.Arrived), entry.Depends.ShownUnchangedAt())
	if time.Duration(clock.At(now)-lastRight) >= c.fresh.until(StaleIfError) {
		return rows, false
	}
	return c.openCached(ctx, entry, now), true
}

// lookUp returns the call's cached result, if that was sent after notBefore.
func (c *call[R]) lookUp(notBefore clock.Instant) (_ *cache.Entry[Result[R]], now time.Duration) {
	names := c.tags // the entry has the other names, which follow from the key
	if c.Text.Marker.Global {
		names = c.namesThatMatter() // its key has no scope
	}
	return c.getCached(&c.key, names, notBefore, clock.Forever)
}

// getCached returns a cached result that is younger than maxAge, and the time by which that was judged.
func (e *Engine[R]) getCached(key *flight.Key, names []cache.Name, notBefore clock.Instant, maxAge time.Duration) (
	_ *cache.Entry[Result[R]], now time.Duration,
) {
	entry := e.cache.Get(key, names, notBefore)
	if entry == nil {
		return nil, 0
	}
	now = e.clock.Elapsed()
	if now >= entry.Until || now-entry.Arrived >= maxAge {
		return nil, 0
	}
	return entry, now
}

// isCached reports whether a result has been cached that all of the flight's waiters accept.
func (x *execution[R]) isCached(need *flight.Need) bool {
	entry, _ := x.getCached(&x.key, x.names, max(need.NotBefore, need.ForgottenAt), need.MaxAge)
	return entry != nil
}

// holdNames has the cache keep exact track of the execution's names until release is called, if anything depends on that.
func (x *execution[R]) holdNames() (release func()) {
	if x.flight.Status().CacheFor == 0 && x.depends == nil && len(x.tags) == 0 && !x.cache.NamesMatter() {
		return func() {}
	}
	releaseNames := x.cache.Hold(x.names)
	x.depends.Hold()
	return func() {
		x.depends.Release()
		releaseNames()
	}
}

func (c *call[R]) openCached(ctx context.Context, entry *cache.Entry[Result[R]], now time.Duration) R {
	c.result.Outcome = OutcomeStale
	if now-entry.Arrived < c.fresh.windows[MaxAge] {
		c.result.Outcome = OutcomeCached
	}
	return open(ctx, entry.Value)
}

func (c *call[R]) openUnchanged(ctx context.Context, entry *cache.Entry[Result[R]]) R {
	c.result.Outcome = OutcomeCached
	c.result.ByStream = true
	entry.Depends.Answered()
	return open(ctx, entry.Value)
}

func open[R any](ctx context.Context, res Result[R]) R {
	res.Share(1)
	return res.Open(ctx)
}

// putCached caches a complete outcome, for a time that counts from its arrival. With depends that time follows the
// longest for which the change stream can vouch for it.
func (e *Engine[R]) putCached(key flight.Key, names []cache.Name, out *flight.Outcome[execResult[R]], cacheFor time.Duration,
	depends *match.Dependencies,
) {
	p := &out.Value
	if 0 < cacheFor && cacheFor < time.Millisecond {
		e.Warnings.Once("a result is cached for less than a millisecond", "fix", "give the age a unit, as in MaxAge(60*time.Second)")
	}
	if depends != nil {
		cacheFor = clock.Add(match.MaxHold, cacheFor)
	}
	until := clock.Add(p.arrived, cacheFor)
	if until <= e.clock.Elapsed() {
		return
	}
	entry := &cache.Entry[Result[R]]{
		Value: p.result, Size: p.result.Size(), SentAt: out.SentAt, Arrived: p.arrived, Until: until, Remote: p.remote,
		Depends: depends,
	}
	if fits := e.cache.Put(key, names, entry); !fits {
		e.Warnings.Once("a result is not cached, because it is larger than Config.MaxCacheBytes", "fix", "raise that limit")
	}
}

// cacheForCaller caches an outcome that its execution could not cache for this call: the call came late with a longer
// window, or the key has changed because the driver read a context value for the first time.
func (c *call[R]) cacheForCaller(ctx context.Context, out *flight.Outcome[execResult[R]]) {
	p := &out.Value
	cacheFor := c.fresh.cacheFor()
	if cacheFor <= p.cachedFor || p.private || !p.findings.Listed() {
		return
	}
	if p.findings.ChangesKey() {
		result := c.result
		hasKey := c.findKey(ctx)
		c.result = result // the call has its answer, whatever findKey has noted
		if !hasKey {
			return
		}
	}
	c.putCached(c.key, namesOf(c.Text, &c.scope, c.Args, c.tags), out, cacheFor, nil)
}
