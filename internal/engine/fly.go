package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
)

var (
	ErrOverloaded = errors.New("sqlcollapse: overloaded: too many callers or too long a wait for one query")
	ErrTimeout    = fmt.Errorf("sqlcollapse: shared query timed out: %w", context.DeadlineExceeded)
)

func (c *call[R]) need() flight.Need {
	return flight.Need{
		NotBefore:   c.notBefore,
		ForgottenAt: c.cache.Forgotten(c.namesThatMatter()),
		MaxAge:      c.fresh.freshFor(),
		KeepFor:     c.fresh.keepFor(),
	}
}

// joinOrStart returns the answer of a flight. It reports false if that turned out not to be for this call.
func (c *call[R]) joinOrStart(ctx context.Context) (a flight.Answer[product[R]], fits bool) {
	w := &flight.Waiter{Need: c.need(), Values: c.values(ctx)}
	if f := c.tryToLead(w); f != nil {
		a = c.lead(ctx, f, w)
		return a, !c.refusedHiddenWrite(&a)
	}
	if c.Tx != nil && !c.Tx.prepareToWait(ctx) {
		return a, false
	}
	a = c.flights.Join(ctx, c.key, w, func() flight.Work[product[R]] { return c.detach(&w.Values) })
	c.noteAnswer(&a)
	if a.Outcome == nil || c.fits(&a, w) {
		return a, true
	}
	if a.Taken != nil {
		a.Outcome.Discard()
		a.Taken()
	}
	return a, false
}

// noteAnswer has the starter of a flight note its statement's pace.
func (c *call[R]) noteAnswer(a *flight.Answer[product[R]]) {
	switch {
	case a.End == flight.Left || a.Started && a.End != flight.Complete && a.End != flight.Void:
		forgetPace(c.Text)
	case a.Started && a.End == flight.Complete && !a.Outcome.Value.remote:
		notePace(c.Text, a.Outcome.Value.took, a.Waiters > 1)
	}
}

// deliver turns a flight's answer into the call's rows or error.
func (c *call[R]) deliver(ctx context.Context, a *flight.Answer[product[R]]) (rows R, err error) {
	switch a.End {
	case flight.Left:
		if a.Silent {
			c.backend.Doubt()
		}
		c.event.Outcome = OutcomeCanceled
		return rows, ctx.Err()
	case flight.Crowded:
		return c.aloneAfterAll(ctx, ReasonMaxWaiters)
	case flight.Late:
		return c.aloneAfterAll(ctx, ReasonMaxWait)
	}

	out, p := a.Outcome, &a.Outcome.Value
	c.event.Execution, c.event.Waiters, c.event.Remote, c.event.FleetDown = p.took, a.Waiters, p.remote, p.fleetDown
	if c.event.Outcome = OutcomeShared; a.Started && !p.remote {
		c.event.Outcome = OutcomeExecuted
	}
	switch a.End {
	case flight.Complete:
		c.keepIfNeeded(ctx, out)
		if c.audience != nil {
			return c.audit(open(ctx, p.result), a), nil
		}
		return open(ctx, p.result), nil
	case flight.Streamed:
		if a.Taken == nil {
			return c.aloneAfterAll(ctx, p.why)
		}
		c.event.Outcome, c.event.Reason = OutcomeExecuted, p.why
		return c.Query.AfterClose(p.stream, a.Taken), nil
	case flight.TimedOut:
		return c.failed(ctx, ErrTimeout, false)
	}
	if rows, err = c.failed(ctx, out.Err, p.noConn); err != nil && p.result != nil {
		return open(ctx, p.result), nil // the error follows the rows that came before it
	}
	return rows, err
}

// failed returns err, or a kept result in its place if the database is unavailable and the call accepts one.
func (c *call[R]) failed(ctx context.Context, err error, noConn bool) (rows R, _ error) {
	c.event.Err = err
	if err == ErrTimeout || err == ErrOverloaded || outage.Is(err) || noConn && outage.WhileConnecting(err) {
		if rows, ok := c.fallBack(ctx); ok {
			return rows, nil
		}
	}
	return rows, err
}
