package engine

import (
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

// One rule decides freshness. A call has names and an instant. It accepts a result, cached or on its way, only if that
// was sent after the instant, and after each of the names was last forgotten. The change stream can show that an older
// result would have been the same at the instant of the call's level, and then that counts too.

// An Invalidator knows of changes that no call on this handle announces. It forgets names when it learns of a change, and
// gives calls a later instant while it may have missed one.
type Invalidator interface {
	// Listen is called once, before the first query. forget may be called from any goroutine, with any number of names.
	Listen(forget func([]cache.Name))

	// Cover is called once for each read that can be shared, with its tags. That includes cache hits, so it must be quick
	// and take no lock.
	Cover(tags []cache.Name) Coverage
}

// Coverage is what an Invalidator asks of a read.
type Coverage struct {
	Since     clock.Instant // it cannot answer for a result that was sent before; zero if it has no doubt
	SkipCache bool          // nor for one that has already arrived, however lately it was sent
}

// follow makes every call ask inv, and has inv forget by the given function.
func (e *Engine[R]) follow(inv Invalidator, forget func([]cache.Name)) {
	e.invalidators = append(e.invalidators, inv)
	inv.Listen(forget)
}

// findInstant sets the call's instants.
func (c *call[R]) findInstant() {
	c.anyLevel = c.ownInstant()
	for _, inv := range c.invalidators {
		coverage := inv.Cover(c.tags)
		c.anyLevel = max(c.anyLevel, coverage.Since)
		c.fresh.skipCache = c.fresh.skipCache || coverage.SkipCache
	}
	c.notBefore = max(c.anyLevel, c.fresh.notBefore(&c.Writes))
}

// ownInstant returns the instant that follows from what this handle has done to its sessions, and from the last change
// to the call's verdict.
func (c *call[R]) ownInstant() clock.Instant {
	at := clock.Instant(c.Text.Hidden.ChangedAt)
	if c.Text.Marker.Global { // it is the same in every session
		return at
	}
	return max(at, c.sessionChanged.Load())
}

// SessionChanged says that reads may give other rows from now on, because a statement such as USE or SET has
// changed a pooled connection, or such a connection has closed.
func (e *Engine[R]) SessionChanged() {
	e.sessionChanged.Raise(e.clock.Tick())
	e.dropPlans()
}

// otherProcesses is the Invalidator of what the other processes of a fleet forget.
type otherProcesses struct {
	Fleet
	clock *clock.Clock
}

// Cover keeps the promise that their forgetting takes effect within maxUnheard, also while it cannot be heard.
func (o *otherProcesses) Cover(tags []cache.Name) Coverage {
	// With a fleet that carries no forgetting, only tags promise anything about other processes.
	if len(tags) == 0 && !o.Forgets() || o.Current() {
		return Coverage{}
	}
	return Coverage{Since: o.clock.Instant(time.Now().Add(-maxUnheard)), SkipCache: true}
}
