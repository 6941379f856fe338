package engine

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/check"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/match"
)

// maxChecks is how many cache hits can be run again at once.
const maxChecks = 4

// A hitCheck runs a cache hit again and compares the rows. It is a refresh that caches nothing, and that no call can join.
type hitCheck[R any] struct {
	*refresh[R]
	depends  *match.Dependencies // held, if it was the change stream that let the result answer
	cacheFor time.Duration
	done     func()
}

// checkSomeHits comes before a cached result answers the call. depends is nil unless the change stream has let it.
func (c *call[R]) checkSomeHits(ctx context.Context, entry *cache.Entry[Result[R]], depends *match.Dependencies) {
	if c.checks != nil {
		c.checkHit(ctx, entry, depends)
	}
}

func (c *call[R]) checkHit(ctx context.Context, entry *cache.Entry[Result[R]], depends *match.Dependencies) {
	hasOnlyAge := len(c.tags) == 0 && depends == nil
	if hasOnlyAge || rand.Float64() >= c.cfg.CheckHits || !c.worthChecking() {
		return
	}
	if depends != nil && !depends.HoldAgain() {
		return
	}
	h := &hitCheck[R]{depends: depends, cacheFor: c.fresh.cacheFor(), done: c.checker.Hits.Begin()}
	// A check that has been sent may be older than a write that this hit has missed.
	started := c.checks.Refresh(&c.key, flight.Need{NotBefore: c.clock.Tick()}, func() flight.Work[execResult[R]] {
		c.checking = true
		h.refresh = c.newRefresh(ctx, entry)
		c.checking = false
		h.local = true // the fleet may have the same old rows
		return h
	})
	if started {
		h.awaitHooks(ctx)
	} else {
		h.end()
	}
}

// worthChecking reports whether a difference would mean anything, and the pool can spare a connection.
func (c *call[R]) worthChecking() bool {
	running := c.checker.Hits.Len()
	if running >= maxChecks || !c.backend.Spare() || running > 0 && c.backend.Busy() {
		return false
	}
	return c.unjudged == nil && c.canBeCompared(c.Args) && !c.Text.Reach(c.catalog.Uses).Varies
}

// Run implements [flight.Work].
func (h *hitCheck[R]) Run(ctx context.Context, f *flight.Flight[execResult[R]]) *flight.Outcome[execResult[R]] {
	defer h.end()
	defer h.endHookWait()
	out := h.execution.Run(ctx, f)
	if out.End != flight.Complete || out.Value.private || out.Value.findings.ChangesKey() {
		return out
	}
	cached := h.checkedResult(h.stale.Value, h.stale.SentAt, h.stale.Remote)
	fresh := h.checkedResult(out.Value.result, out.SentAt, false)
	differ := h.checker.Rechecked(h.checkedRead(), cached, fresh, h.cacheFor, h.stream())
	if differ {
		h.cache.Drop(h.stale)
	}
	return out
}

// stream returns nil if it was the tags that let the result answer.
func (h *hitCheck[R]) stream() *check.Stream {
	if h.depends == nil {
		return nil
	}
	changes, depends, sentAt := h.changes, h.depends, h.stale.SentAt
	depends.Hold()
	return &check.Stream{
		MaxLag:         depends.MaxLag(),
		ShowsUnchanged: func(until clock.Instant) bool { return changes.HasShownUnchanged(depends, sentAt, until) },
		Release:        depends.Release,
	}
}

func (h *hitCheck[R]) end() {
	h.depends.Release()
	h.done()
}
