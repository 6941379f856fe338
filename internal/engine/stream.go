package engine

import (
	"context"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/match"
)

// This file answers calls with the results that the change stream has shown unchanged. depends.go caches those.

// followChanges must come before the first query.
func (e *Engine[R]) followChanges(source changes.Source) {
	e.changes = match.New(source, e.clock, func() {
		if e.catalog != nil {
			e.catalog.SchemaChanged()
		}
	})
}

// Changes describes the change stream, and reports false if the handle has none.
func (e *Engine[R]) Changes() (match.Status, bool) {
	if e.changes == nil {
		return match.Status{}, false
	}
	return e.changes.Status(), true
}

// dropPlans follows something that may have made plans wrong, and that the stream does not show at once.
func (e *Engine[R]) dropPlans() {
	if e.changes != nil {
		e.changes.Reset()
	}
}

// standingOf returns what the stream says of the call's cached result, which may be nil. It is not asked while the
// result is within the call's MaxAge.
func (c *call[R]) standingOf(entry *cache.Entry[Result[R]], now time.Duration) match.Standing {
	if entry == nil || entry.Depends == nil || now-entry.Arrived < c.fresh.freshFor() {
		return match.Refused
	}
	return c.changes.Judge(entry.Depends, entry.SentAt, c.notBefore, clock.At(now))
}

// askForStream makes the round trips that a result's standing calls for, or shares those that others have begun. It
// waits about as long as the query took, at most.
func (c *call[R]) askForStream(caller context.Context, entry *cache.Entry[Result[R]], standing match.Standing) {
	if standing == match.ServerDue && c.serverQuestion.Load() != nil {
		return
	}
	patience := match.Patience(time.Duration(clock.At(entry.Arrived) - entry.SentAt))
	ctx, cancel := context.WithTimeout(caller, withinHalfOfDeadline(caller, patience))
	defer cancel()

	if standing == match.NotCaughtUp {
		if !c.changes.CatchUp(ctx, entry.Depends, c.notBefore) {
			if ctx.Err() != nil && caller.Err() == nil {
				c.changes.GaveUp(c.notBefore)
			}
			return
		}
		standing = c.standingOf(entry, c.clock.Elapsed())
	}
	if standing == match.ServerUnknown || standing == match.ServerDue {
		c.confirmServer(ctx, standing)
	}
}
