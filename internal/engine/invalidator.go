package engine

import (
	"context"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// One rule decides freshness. A call has names and an instant. It accepts a result, cached or on its way, only if that
// was sent after the instant, and after each of the names was last forgotten.

// An Invalidator knows of changes that no call on this handle announces. It forgets names when it learns of a change, and
// gives calls a later instant while it may have missed one.
type Invalidator interface {
	// Listen is called once, before the first query. forget may be called from any goroutine, with any number of names.
	Listen(forget func([]cache.Name))

	// Cover is called once for each read that can be shared. That includes cache hits, so it must be quick and take no lock.
	Cover(ctx context.Context, read Read) Coverage
}

// Coverage is what an Invalidator asks of a read.
type Coverage struct {
	Tags      []cache.Name  // the read's, and any names that it adds, which must be odd like those of tags
	Since     clock.Instant // it cannot answer for a result that was sent before; zero if it has no doubt
	SkipCache bool          // nor for one that has already arrived, however lately it was sent
}

// A Read is what an Invalidator is told about a call. It must neither change nor keep any of it.
type Read struct {
	Text *sqltext.Text
	Args Args
	Tx   *Tx // nil outside a transaction
	Tags []cache.Name
}

// follow makes every call ask inv, and has inv forget by the given function.
func (e *Engine[R]) follow(inv Invalidator, forget func([]cache.Name)) {
	e.invalidators = append(e.invalidators, inv)
	inv.Listen(forget)
}

// findInstant sets the call's instant, and completes its tags.
func (c *call[R]) findInstant(ctx context.Context) {
	c.notBefore = c.ownInstant()
	for _, inv := range c.invalidators {
		coverage := inv.Cover(ctx, Read{Text: c.Text, Args: c.Args, Tx: c.Tx, Tags: c.tags})
		c.tags = coverage.Tags
		c.notBefore = max(c.notBefore, coverage.Since)
		c.fresh.skipCache = c.fresh.skipCache || coverage.SkipCache
	}
}

// ownInstant returns the instant that follows from the call's level, from what this handle has done, and from the
// last change to its verdict.
func (c *call[R]) ownInstant() clock.Instant {
	at := max(c.fresh.notBefore(&c.Writes), clock.Instant(c.Text.Hidden.ChangedAt))
	if c.Text.Marker.Global { // it is the same in every session
		return at
	}
	return max(at, c.sessionChanged.Load())
}

// SessionChanged says that reads may give other rows from now on, because a statement such as USE or SET has
// changed a pooled connection, or such a connection has closed.
func (e *Engine[R]) SessionChanged() { e.sessionChanged.Raise(e.clock.Tick()) }

// otherProcesses is the Invalidator of what the other processes of a fleet forget.
type otherProcesses struct {
	Fleet
	clock *clock.Clock
}

// Cover keeps the promise that their forgetting takes effect within maxUnheard, also while it cannot be heard.
func (o *otherProcesses) Cover(_ context.Context, read Read) Coverage {
	// With a fleet that carries no forgetting, only tags promise anything about other processes.
	if len(read.Tags) == 0 && !o.Forgets() || o.Current() {
		return Coverage{Tags: read.Tags}
	}
	return Coverage{Tags: read.Tags, Since: o.clock.Instant(time.Now().Add(-maxUnheard)), SkipCache: true}
}
