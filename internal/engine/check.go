package engine

import (
	"context"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/check"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// This file tells package check of results and writes, and answers its questions. checkhits.go runs cache hits again.

func (e *Engine[R]) startChecking(flights flight.Config) {
	e.checker = check.New(checkedHandle[R]{e}, e.clock)
	if e.cfg.CheckHits > 0 {
		flights.MaxRefreshes = maxChecks
		e.checks = flight.NewGroup[execResult[R]](e.clock, flights)
	}
}

func (e *Engine[R]) stopChecking() {
	if e.checks != nil {
		e.checks.Close()
	}
	e.checker.Close()
}

// MissedEvictions is the public method of that name.
func (e *Engine[R]) MissedEvictions() []check.Finding { return e.checker.Findings() }

// WaitForChecks is the public method of that name.
func (e *Engine[R]) WaitForChecks(ctx context.Context) error { return e.checker.Wait(ctx) }

// noteWrite comes before a statement that counts as a write is sent. tx is nil outside a transaction.
func (e *Engine[R]) noteWrite(ctx context.Context, tx *Tx, pending *Uncommitted, t *sqltext.Text) {
	if e.checker.InUse() && mayWrite(t) {
		e.checker.Wrote(&pending.checked, t, contextTags(marksOf(ctx).labels, tx))
	}
}

// checkAgainstLast compares a result that has tags and an age with the call's last one.
func (x *execution[R]) checkAgainstLast(out *flight.Outcome[execResult[R]], cacheFor time.Duration) {
	if len(x.tags) > 0 && cacheFor > 0 && x.canBeCompared(x.args) {
		x.checker.Cached(x.checkedRead(), x.checkedResult(out.Value.result, out.SentAt, out.Value.remote), cacheFor)
	}
}

// canBeCompared reports false if a call's rows can go by the time, or by the connection that it gets.
func (e *Engine[R]) canBeCompared(args Args) bool {
	altered, _ := e.backend.Altered()
	return !altered && (e.cfg.Dialect == sqltext.MySQL || !namesTheClock(args))
}

func (x *execution[R]) checkedRead() check.Read {
	return check.Read{Key: x.key, Text: x.text, ContextTags: x.contextTags}
}

func (x *execution[R]) checkedResult(res Result[R], sentAt clock.Instant, remote bool) check.Result {
	if remote {
		sentAt-- // openRemote may have moved it to just after an eviction
	}
	return check.Result{Checksum: res.Checksum(), SentAt: sentAt, Names: x.names}
}

// checkedHandle keeps the methods that only the checker calls off the Engine.
type checkedHandle[R any] struct{ *Engine[R] }

// Hold implements [check.Handle].
func (h checkedHandle[R]) Hold(names []cache.Name) (release func()) { return h.cache.Hold(names) }

// MayBeEvicted implements [check.Handle].
func (h checkedHandle[R]) MayBeEvicted(t *sqltext.Text, names []cache.Name, sentAt clock.Instant) bool {
	if h.fleet != nil && (!h.fleet.Forgets() || !h.fleet.Current()) {
		return true
	}
	evictedAt := max(h.cache.Forgotten(names), h.sessionChanged.Load(), clock.Instant(t.Hidden.ChangedAt))
	return evictedAt >= sentAt || h.unsettled.has(names)
}

// Patience implements [check.Handle]. The application gets a second from its commit to ForgetTags. Another process gets
// as much again to tell the fleet.
func (h checkedHandle[R]) Patience() time.Duration {
	if h.fleet == nil {
		return time.Second
	}
	return 2*time.Second + maxUnheard
}

// Reach implements [check.Handle].
func (h checkedHandle[R]) Reach(t *sqltext.Text) sqltext.Reach { return t.Reach(h.catalog.Uses) }

// Found implements [check.Handle].
func (h checkedHandle[R]) Found(t *sqltext.Text, f *check.Finding) {
	h.Warnings.missedEviction(t, f)
	h.counters.MissedEvictions.Add(1)
}
